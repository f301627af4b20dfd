- name: Validate the inventory  # noqa: run-once[task]
  homelab.hostctl.validate:
  run_once: true
  register: plan_validated

- name: Observe the host
  homelab.hostctl.observe:
  register: plan_observed

- name: Check the fleet, and plan  # noqa: run-once[task]
  homelab.hostctl.plan:
  run_once: true
  register: plan_made
