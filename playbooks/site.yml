- name: Bring the fleet to what the inventory says
  hosts: "{{ lookup('homelab.hostctl.fleet') }}"
  gather_facts: false
  # The plan is made for all hosts at once, whatever strategy ansible.cfg prefers.
  strategy: ansible.builtin.linear
  tasks:
    - name: Deploy the fleet
      ansible.builtin.import_role:
        name: homelab.hostctl.fleet
        rolespec_validate: false
