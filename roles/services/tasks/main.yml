- name: Change the services, and wait until each host is proved or rolled back  # noqa: run-once[task]
  homelab.hostctl.change:
  run_once: true
  when: plan_made.changes
  register: services_results
