- name: Switch to a service that cannot load
  hosts: gpu_hosts
  gather_facts: false
  become: true
  tasks:
    - name: Choose it
      ansible.builtin.set_fact:
        running: too-large

    - name: Try it
      block:
        - name: Deploy
          ansible.builtin.import_role:
            name: homelab.hostctl.fleet

      rescue:
        - name: Keep what it said
          ansible.builtin.set_fact:
            said: "{{ ansible_failed_result.msg }}"

    - name: It was rolled back, with the engine's own words
      ansible.builtin.assert:
        that: said is search('^rolled back') and said is search('out of memory')

- name: Reboot
  ansible.builtin.import_playbook: ../common/reboot.yml
