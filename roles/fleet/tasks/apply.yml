- name: Change the hosts, as root
  become: true
  block:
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

# A host fails only here, so that its failure has been recorded first.
- name: Report the host's outcome
  homelab.hostctl.report:
  when: inventory_hostname in plan_made.reports
