"""The play's hosts. It runs before Ansible reads their files, and so can say where one is broken."""

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.vars_files import GROUP, check_vars_files


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: Any = None, **options: Any) -> list[str]:
        groups = variables["groups"]
        try:
            check_vars_files(variables["ansible_inventory_sources"], groups, self._loader)
        except InvalidInventory as error:
            raise AnsibleError(str(error)) from None
        return [GROUP if GROUP in groups else "all"]
