# A seven-stand hot strip finishing mill: bending trims that correct the strip's crown.
# The input names are the column names of `millside simulate hsm`. Paths are relative to this file.
line: hsm
mode: shadow                    # computes and records, and writes nothing to the PLC, until this says live
bundle: bundles/hsm
state_dir: state/hsm

plc:
  url: opc.tcp://127.0.0.1:4840 # signed and encrypted; accept the PLC with `millside cert trust`
  namespace: urn:plant:hsm
  begin: s=Req.Begin            # the PLC sets this first, then the inputs, then the trigger
  trigger: s=Req.Sequence
  coil_id: s=Req.CoilId
  heartbeat: s=Plc.Heartbeat
  fallback: s=Plc.Fallback      # maintenance's switch on the PLC's own panel

  # Set-up values, not actuals. `Fb{1..7}` stands for Fb1 to Fb7: the elements of an array, or one tag each
  # where the node has {} in it. `range` is what is physically possible.
  # The 19 campaign inputs (NO, Lm..., Lw..., Lr...) come from `result` below. Map one to read it instead.
  inputs:
    C: {node: s=Req.C, range: [0, 1.5]}                   # %
    Si: {node: s=Req.Si, range: [0, 4]}
    Mn: {node: s=Req.Mn, range: [0, 4]}
    Cr: {node: s=Req.Cr, range: [0, 4]}
    Ni: {node: s=Req.Ni, range: [0, 4]}
    others: {node: s=Req.Others, range: [0, 4]}
    B: {node: s=Req.Width, range: [600, 2100]}            # mm
    CEN: {node: s=Req.EntryCrown, range: [0, 800]}        # µm
    VEX: {node: s=Req.ExitSpeed, range: [1, 25]}          # m/s
    TEX: {node: s=Req.ExitTemp, range: [700, 1050]}       # °C
    h{1..6}: {node: s=Req.Thickness, range: [1, 45], model: false}        # mm, after each stand
    h7: {node: s=Req.Thickness, index: 6, length: 7, range: [1, 25]}
    r{1..7}: {node: s=Req.Reduction, range: [0, 70]}      # %
    Fr{1..7}: {node: s=Req.Force, range: [0, 50000]}      # kN
    Fb{1..7}: {node: s=Req.Bending, range: [0, 2500]}     # kN for both sides; per side, add `scale: 2`
    Ps{1..7}: {node: s=Req.Shift, range: [-200, 200]}     # mm
    Dw{1..7}: {node: "s=F{}.WorkRoll", range: [550, 950]} # mm
    Db{1..7}: {node: "s=F{}.BackupRoll", range: [1300, 1700]}
    target: {node: s=Req.TargetCrown, range: [5, 150]}    # µm
    level2_crown: {node: s=Req.Level2Crown, range: [-50, 200]}
    campaign: {node: s=Req.Campaign, model: false}
    bar: {node: s=Req.BarNumber, range: [1, 400], model: false}
    gap: {node: s=Req.Gap, range: [0, 604800], model: false}              # s
    blocked{1..7}: {node: s=Req.Blocked, range: [0, 1], model: false}     # dummied, or in manual

  outputs:
    setpoint: s=Rsp.Bending     # an array: preset plus trim
    trim: s=Rsp.Trim
    prediction: s=Rsp.CrownBefore
    crown_after: s=Rsp.CrownAfter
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
    measured: {node: s=Res.Crown, range: [-50, 250]}      # µm; NaN for a cobble
    length: {node: s=Res.Length, range: [0, 3000]}        # m
    rolling_time: {node: s=Res.RollingTime, range: [0, 900]}
    gap: {node: s=Res.Gap, range: [0, 604800]}

setpoint:
  law: bending
  ranges: [[100, 2300], [100, 2300], [100, 2300], [100, 2300], [100, 1800], [100, 1800], [100, 1800]]
  caps: [0, 300, 300, 300, 200, 150, 100]                 # the largest trims, kN
  aim: 1.0                      # the share of the expected error that a trim aims to remove; default 0.7
  dead_band_um: 0.5             # default 2
  flatness_share: 0.45          # the strip stays flat even if the true gain is double; default 0.5
  gain_scale: 1.0               # `millside steptest` measures it
  preset: Fb{}
  thickness: h{}
  blocked: blocked{}
  width: B
  target: target
  carbon: C
  changes: [Si, Mn, Cr, Fr7]    # the model also gets their change since the last bar
  level2_crown: level2_crown
  campaign: campaign
  bar_number: bar
  gap: gap
  # The fallback: the crown error at the preset, µm. These figures fit the simulated mill only, and may not
  # go live on a real one. `millside train --update-line` puts in yours.
  formula:
    origin: simulated
    intercept: 0.0
    terms: {level2_error: 0.94, smoothed_error: 0.17, last_error: 0.38,
            d_width: -0.0125, d_thickness: -0.12, d_carbon: 41.5, d_target: 0.004}

mqtt:
  url: mqtt://127.0.0.1:1883    # mqtts:// for a broker on another machine
  topic: plant/hsm
opcua: {port: 4841}             # the agent's own server, on loopback
web: {port: 8080}               # the page at /, Prometheus at /metrics, on loopback
