# The plan checks the inventory more closely than each role's own check would, and that would cost a task.
- name: Deploy, as root
  become: true
  block:
    - name: Observe and plan
      ansible.builtin.import_role:
        name: homelab.hostctl.plan
        rolespec_validate: false

    - name: Prepare the runtimes and models
      ansible.builtin.import_role:
        name: homelab.hostctl.prepare
        rolespec_validate: false

    - name: Change the services
      ansible.builtin.import_role:
        name: homelab.hostctl.services
        rolespec_validate: false

    - name: Record what happened
      ansible.builtin.import_role:
        name: homelab.hostctl.history
        rolespec_validate: false
      tags: [history]

# A task that is skipped costs a process for each host, and this costs none.
- name: Leave the role on a host that had nothing to change
  ansible.builtin.meta: end_role
  when: inventory_hostname not in plan_made.reports | default([])

# A host fails only here, so that its failure has been recorded first.
- name: Report the host's outcome
  homelab.hostctl.report:
