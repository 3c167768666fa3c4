# A galvannealing line: the strip temperature at the induction heater's outlet, for the next coil.
# The input names are the column names of `millside simulate cgl`. Paths are relative to this file.
line: cgl
mode: shadow                    # computes and records, and writes nothing to the PLC, until this says live
bundle: bundles/cgl
state_dir: state/cgl

plc:
  url: opc.tcp://127.0.0.1:4850 # signed and encrypted; accept the PLC with `millside cert trust`
  namespace: urn:plant:cgl
  begin: s=Req.Begin            # the PLC sets this first, then the inputs, then the trigger
  trigger: s=Req.Sequence       # moves 60 to 120 s before the weld reaches the heater
  coil_id: s=Req.CoilId
  heartbeat: s=Plc.Heartbeat
  fallback: s=Plc.Fallback      # maintenance's switch on the PLC's own panel

  # `range` is what is physically possible. With `max_repeats`, a sensor that stands still counts as frozen.
  inputs:
    product: {node: s=Req.Product, model: false}          # text: GA, GI or stringer
    steel_class: s=Req.SteelClass                         # text
    thickness: {node: s=Req.Thickness, range: [0.3, 3]}   # mm
    width: {node: s=Req.Width, range: [600, 1900]}        # mm
    speed: {node: s=Req.Speed, range: [0, 200]}           # m/min
    coating_target: {node: s=Req.CoatingTarget, range: [40, 300]}         # g/m², both sides
    # The gauge still reads the coil before, so the model gets the target plus the gauge's bias instead.
    coating_gauge: {node: s=Req.CoatingGauge, range: [0, 400], model: false}
    aluminium: {node: s=Req.BathAluminium, range: [0.05, 0.3]}            # effective, %
    bath_temp: {node: s=Req.BathTemp, range: [430, 490], max_repeats: 20} # °C
    jcf_temp: {node: s=Req.JetCoolerTemp, range: [400, 560]}
    thf_temp: {node: s=Req.ThfTemp, range: [400, 600]}
    af{1..2}_temp: {node: "s=Req.Holding{}Temp", range: [400, 580], max_repeats: 20}

  outputs:
    setpoint: s=Rsp.Setpoint
    reference_speed: s=Rsp.ReferenceSpeed       # the PLC applies setpoint + slope x (speed - reference)
    speed_slope: s=Rsp.SpeedSlope
    source: s=Rsp.Source        # 0 none, 1 model, 2 formula
    reason: s=Rsp.Reason
    coil_id: s=Rsp.CoilId
    checksum: s=Rsp.Checksum
    valid: s=Rsp.Valid
    sequence: s=Rsp.Sequence
    heartbeat: s=Rsp.Heartbeat
  ack: {sequence: s=Ack.Sequence, accepted: s=Ack.Accepted}
  result:
    trigger: s=Res.Counter
    coil_id: s=Res.CoilId
    measured: {node: s=Res.Setpoint, range: [400, 620]}   # the setpoint that was used, at the reference speed
    good: s=Res.Good                                      # whether the coil alloyed well
    quality: {node: s=Res.Iron, range: [2, 25]}           # the coating's iron by the gauge, %

setpoint:
  law: direct
  limits: [490, 570]            # °C
  only: {product: [GA]}
  heater: {speed: speed, min_speed: 40, speed_slope: 0.4,
           coating_target: coating_target, coating_gauge: coating_gauge}
  result_lag: 2                 # the iron gauge reports a coil about two coils later
  # Each coil's iron says which setpoint would have been right. The slope is % iron for each K.
  # A history makes it look too flat, so measure yours with `millside steptest`.
  quality: {target: 10, good: [8.5, 11.5], slope: 0.13}
  # The fallback. These figures fit the simulated line only, so put in the ones that `millside train` writes
  # to formula.yaml. It gives no answer for a class that is not listed.
  formula:
    terms: {coating_target: 0.733, speed: 0.528, aluminium: 811}
    classes:
      input: steel_class
      intercepts: {IF: 308.6, CQ: 316.7, BH: 323.4, HSLA: 324.7, DP: 332.7}
    origin: simulated

history: {quality: iron}        # its column in the files that `train` reads

mqtt:
  url: mqtt://127.0.0.1:1883    # mqtts:// for a broker on another machine
  topic: plant/cgl
opcua: {port: 4851}             # the agent's own server, on loopback
web: {port: 8081}               # the page at /, Prometheus at /metrics, on loopback
