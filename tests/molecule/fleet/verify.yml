- name: Verify the example fleet without hostctl's help
  hosts: gpu_hosts
  gather_facts: false
  vars:
    running:
      dankserver: [qwen38-pp-worker]
      donherm: [qwen36-q4-a, qwen36-q4-b]
      spark: [qwen38-pp-head]
    on_demand: [qwen36-chat, qwen36-coder]
    answers:
      dankserver: []
      donherm: [{port: 8000, text: Paris}, {port: 8001, text: Paris}]
      spark: [{port: 8000, text: A stand-in}]
  tasks:
    - name: The boot services run, and no others but those on demand
      ansible.builtin.command: # noqa: command-instead-of-module
        cmd: systemctl list-units --state=active --plain --no-legend {{ hostctl_services | product(['.service']) | map('join') | join(' ') }}
      register: units
      changed_when: false
      failed_when: units.stdout_lines | map('split', '.') | map('first') | reject('in', on_demand) != running[inventory_hostname]

    - name: Each answers a caller who has the key
      ansible.builtin.uri:
        url: http://{{ ansible_host }}:{{ item.port }}/v1/chat/completions
        method: POST
        headers: {Authorization: "Bearer {{ vault_llm_key }}"}
        body_format: json
        body: {messages: [{role: user, content: "What is the capital of France?"}], temperature: 0, max_tokens: 10}
        return_content: true
      loop: "{{ answers[inventory_hostname] }}"
      register: answer
      failed_when: answer.status != 200 or item.text not in answer.content

    - name: One gateway loads either of the models that take turns on spark
      ansible.builtin.uri:
        url: http://{{ ansible_host }}:4000/v1/chat/completions
        method: POST
        headers: {Authorization: "Bearer {{ vault_llm_key }}"}
        body_format: json
        body: {model: "{{ item }}", messages: [{role: user, content: Hello}], max_tokens: 10}
        return_content: true
        timeout: 120
      when: inventory_hostname == "donherm"
      loop: [chat, coder]
      register: answer
      failed_when: answer.status != 200 or "A stand-in" not in answer.content
