# docs/ansible.md explains these.
poolshift_from: packages
poolshift_engine: podman
poolshift_address: "{{ ansible_host | default(inventory_hostname) }}"
poolshift_settings: ""
poolshift_coordinator_settings: ""
poolshift_agent_settings: ""
poolshift_reload_libvirt: [systemctl, try-reload-or-restart, "libvirtd*.service", "virtqemud*.service"]

poolshift_pip: ""
poolshift_nova_conf: /etc/nova/nova-compute.conf
poolshift_nova_service: nova-compute
poolshift_cinder_conf: /etc/cinder/cinder.conf
poolshift_cinder_service: cinder-volume
poolshift_cinder_backends: []
