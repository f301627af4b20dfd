# The plan checks the inventory more closely than each role's own check would, and that would cost a task.
- name: Observe and plan
  become: true
  ansible.builtin.import_role:
    name: homelab.hostctl.plan
    rolespec_validate: false

# Even a task that is skipped costs a process, and this costs none.
- name: Leave the role if there is nothing to do
  ansible.builtin.meta: end_role
  when: plan_made.settled | default(true)

# It is included, since end_role would skip no further than the end of the next imported role.
- name: Carry out the plan
  ansible.builtin.include_tasks: apply.yml
