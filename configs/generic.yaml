# Any line on which the model's prediction is the setpoint. Paths are relative to this file.
line: generic
mode: shadow                    # computes and records, and writes nothing to the PLC, until this says live
bundle: bundles/generic
state_dir: state/generic

plc:
  url: opc.tcp://127.0.0.1:4840 # signed and encrypted; accept the PLC with `millside cert trust`
  namespace: urn:plant:plc      # for node ids that name none
  trigger: s=ReqSeq             # a counter that moves once the inputs are written. In shadow, the coil id will do
  coil_id: s=CoilId
  begin: s=ReqBegin             # the next trigger value, set before the inputs are touched. Optional
  # heartbeat: s=PlcHeartbeat

  # Keyed by the model's input names. `scale` converts the unit. A coil with an input outside its `range` gets
  # no recommendation, so widen it for products that are still to come.
  inputs:
    speed: {node: s=Speed, range: [20, 200]}
    coating: {node: s=Coating, range: [40, 200]}
    thickness: {node: s=Thickness, range: [0.3, 3]}

  # Written in live mode only. Leave the section out while the PLC has no such tags.
  outputs:
    setpoint: s=Setpoint
    source: s=Source            # 0 none, 1 model, 2 formula
    coil_id: s=CoilIdEcho
    checksum: s=Checksum        # only if the PLC checks it, as the block from `millside tags export` does
    valid: s=Valid
    sequence: s=RspSeq          # the trigger's value

  # What turned out right, once it is known. Without it, nothing scores the model at the line.
  # result: {trigger: s=ResSeq, coil_id: s=ResCoilId, measured: s=Measured}

setpoint:
  law: direct
  # unit: °C
  limits: [490, 570]            # a result outside these is never given out
  # The fallback. Without one, a coil that the model cannot answer gets no recommendation.
  # List its terms here, and `millside train --update-line` fits the figures.
  # formula: {intercept: 0, terms: {speed: 0, coating: 0}}

# model: {max_gap: 15}          # how far the model may be from the formula. Default: a fifth of the limits' span
# mqtt:
#   url: mqtt://127.0.0.1:1883
#   topic: plant/generic
web: {port: 8080}               # the page at /, Prometheus at /metrics, on loopback
