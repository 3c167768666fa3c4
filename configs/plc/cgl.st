(* Millside: the outlet temperature of a galvannealing line's induction heater.
   It needs checksum.st and handshake.st. See docs/reference/plc-interface.md.
   These blocks have run only on OpenPLC. *)

(* Published beside MS_Tags. The agent writes only the Rsp members. *)
TYPE MS_HeaterTags :
STRUCT
    RspSetpoint : REAL;               (* plc.outputs.setpoint *)
    RspReferenceSpeed : REAL;         (* plc.outputs.reference_speed *)
    RspSpeedSlope : REAL;             (* plc.outputs.speed_slope *)
    ResSetpoint : REAL;               (* plc.result.measured *)
    ResGood : BOOL;                   (* plc.result.good *)
    ResIron : REAL;                   (* plc.result.quality *)
END_STRUCT;
END_TYPE

TYPE MS_Recipe :
STRUCT
    CoilId : STRING;
    Outlet : REAL;         (* degC at the reference speed *)
    ReferenceSpeed : REAL; (* m/min *)
    Slope : REAL;          (* K per m/min *)
END_STRUCT;
END_TYPE

(* Setpoint goes to the heater's controller. The weld tracking, the speed compensation and the ramp
   all work with no agent. *)
FUNCTION_BLOCK MS_Heater
VAR_INPUT
    Request : BOOL;      (* rising edge: 60 to 120 s before the weld reaches the heater *)
    CoilId : STRING;     (* the coil behind that weld; if it changes before the weld, ask again *)
    WeldDistance : REAL; (* m of strip between the weld and the heater, read at the request *)
    WeldSeen : BOOL;     (* a detector at the heater, if there is one: it ends the count early *)
    Preset : REAL;       (* the plant's own setpoint for that coil, read when the weld arrives *)
    Speed : REAL;        (* m/min *)
    Automatic, Accept, Reject : BOOL;
    Manual : BOOL;       (* while TRUE, ManualSetpoint replaces the running coil's recipe *)
    ManualSetpoint : REAL;
    Report : BOOL;       (* rising edge: Good is known for the last coil that left the heater *)
    Good : BOOL;
    Iron : REAL := -9999.0; (* % in that coil's coating; a value outside the line file's range counts as none *)
    Cycle : REAL := 0.1; (* the task's period, s *)
    Rate : REAL := 0.5;  (* K/s *)
    Lowest : REAL := 490.0;
    Highest : REAL := 570.0;
    OwnSlope : REAL := 0.4;
END_VAR
VAR_IN_OUT
    Tags : MS_Tags;
    Heater : MS_HeaterTags;
END_VAR
VAR_OUTPUT
    Setpoint : REAL;
    Active : MS_Recipe;
    ToWeld : REAL;       (* m *)
    Load : BOOL;         (* TRUE for one scan: write the input tags now, and then hold them *)
    Offered, AgentAlive : BOOL;
    Verdict : INT;
END_VAR
VAR CONSTANT
    TIMEOUT : TIME := T#5S;
    SLOWEST : REAL := 1.0;
    FASTEST : REAL := 300.0;
    STEEPEST : REAL := 1.0;
END_VAR
VAR
    Link : MS_Handshake;
    Result : MS_Result;
    Seen : R_TRIG;
    Answer, Low, High : MS_Values;
    Finished : MS_Recipe;
    Coming : STRING;
    Booted, Tracking, AtWeld : BOOL;
    LineSpeed, AskedSpeed, Goal : REAL;
END_VAR

IF MS_Inside(X := Speed, Low := 0.0, High := FASTEST) THEN
    LineSpeed := Speed; (* else the last believable speed stands *)
END_IF;
IF NOT Booted THEN
    Booted := TRUE; (* the speed that suits the preset is not known, so no slope until the first weld *)
    Active.Outlet := Lowest;
    IF MS_Inside(X := Preset, Low := Lowest, High := Highest) THEN
        Active.Outlet := Preset;
    END_IF;
    Setpoint := Active.Outlet;
END_IF;

(* Weld tracking *)
Seen(CLK := WeldSeen);
IF Tracking THEN
    ToWeld := ToWeld - LineSpeed * Cycle / 60.0;
END_IF;
AtWeld := Tracking AND (NOT MS_Less(A := 0.0, B := ToWeld) OR Seen.Q);

Answer.Count := 3;
Answer.Item[1] := Heater.RspSetpoint;
Answer.Item[2] := Heater.RspReferenceSpeed;
Answer.Item[3] := Heater.RspSpeedSlope;
Low.Item[1] := Lowest;
High.Item[1] := Highest;
Low.Item[2] := SLOWEST;
High.Item[2] := FASTEST;
Low.Item[3] := 0.0;
High.Item[3] := STEEPEST;
Link(Request := Request, CoilId := CoilId, Timeout := TIMEOUT, Answer := Answer, Low := Low, High := High,
    Automatic := Automatic, Accept := Accept, Reject := Reject OR (AtWeld AND Manual),
    TakeOver := AtWeld, Tags := Tags);
Load := Link.Load;
Offered := Link.Offered;
AgentAlive := Link.AgentAlive;
Verdict := Link.Verdict;

IF AtWeld THEN
    Tracking := FALSE;
    Finished := Active;
    Active.CoilId := Coming;
    IF Link.Use THEN
        Active.Outlet := Link.Offer.Item[1];
        Active.ReferenceSpeed := Link.Offer.Item[2];
        Active.Slope := Link.Offer.Item[3];
    ELSIF MS_Inside(X := Preset, Low := Lowest, High := Highest) THEN
        Active.Outlet := Preset;
        Active.ReferenceSpeed := AskedSpeed;
        Active.Slope := OwnSlope;
    END_IF;
END_IF;
IF Load THEN
    Tracking := TRUE;
    ToWeld := WeldDistance;
    Coming := CoilId;
    AskedSpeed := LineSpeed;
END_IF;
IF Link.Clear THEN
    Heater.RspSetpoint := 0.0;
    Heater.RspReferenceSpeed := 0.0;
    Heater.RspSpeedSlope := 0.0;
END_IF;
IF Manual AND MS_Inside(X := ManualSetpoint, Low := Lowest, High := Highest) THEN
    Active.Outlet := ManualSetpoint;
    Active.ReferenceSpeed := LineSpeed;
    Active.Slope := OwnSlope;
END_IF;

(* Speed compensation and ramp *)
Goal := Active.Outlet + Active.Slope * (LineSpeed - Active.ReferenceSpeed);
Goal := MS_Limit(X := Goal, Low := Lowest, High := Highest);
Setpoint := MS_Ramp(Now := Setpoint, Goal := Goal, Most := Rate * Cycle);

Result(Report := Report, CoilId := Finished.CoilId, Tags := Tags);
IF Result.Load THEN
    Heater.ResSetpoint := Finished.Outlet;
    Heater.ResGood := Good;
    Heater.ResIron := Iron;
END_IF;
END_FUNCTION_BLOCK
