"""The play's hosts. It runs before Ansible reads their files, and so can say where one is broken."""

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from hostctl.errors import InvalidInput
from hostctl.inventory.reading.play_hosts import play_pattern


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: Any = None, **options: Any) -> list[str]:
        try:
            return [play_pattern(variables["ansible_inventory_sources"], variables["groups"], self._loader)]
        except InvalidInput as error:
            raise AnsibleError(str(error)) from None
