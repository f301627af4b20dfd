- name: Collect the hosts' events, and rewrite the wiki  # noqa: run-once[task]
  homelab.hostctl.record:
  run_once: true
  when: plan_made.records
