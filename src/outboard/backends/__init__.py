"""One package for each kind of device. `runtime.devices` loads its module `device` by name, and calls `named`."""
