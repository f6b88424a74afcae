version: 1
tests:
  - name: a capped ranking is partial, and each row has its ratio
    steps:
      - call: rank_devices
        args: {by: downtime_minutes, limit: 1}
        result: {matched: 400, devices: [{id: D-0088, operating_hours: 453, downtime_minutes: 314}]}
        expect: {status: PARTIAL, text: '{"D-0088":69.3}'}

  - name: a device comes with its ratio
    steps:
      - call: get_device
        args: {device_id: D-0217}
        result: {id: D-0217, operating_hours: 152, downtime_minutes: 127}
        expect: {text: '"downtime_minutes_per_100_hours":83.6'}
