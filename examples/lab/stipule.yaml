# What no description can undo: a capped ranking says that it is partial, and code does the division.
version: 1
servers:
  fleet: {command: [python3, fleet.py], env: {PYTHONPATH: ../shop}}

tools:
  rank_devices:
    effect: read
    result:
      partial: result.matched > size(result.devices)
      returns:
        matched: result.matched
        devices: result.devices
        downtime_minutes_per_100_hours: >-
          result.devices.transformMapEntry(_, d, {d.id: round(d.downtime_minutes * 100 / d.operating_hours, 1)})

  get_device:
    effect: read
    result:
      returns:
        device: result
        downtime_minutes_per_100_hours: round(result.downtime_minutes * 100 / result.operating_hours, 1)
