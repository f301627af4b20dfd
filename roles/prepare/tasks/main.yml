- name: Build, pull and download what the hosts lack, while the old services serve  # noqa: run-once[task]
  homelab.hostctl.prepare:
  run_once: true
  when: plan_made.prepares
  register: prepare_results
