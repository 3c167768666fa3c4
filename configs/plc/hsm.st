(* Millside: bending trims for a seven-stand finishing mill. It needs checksum.st and handshake.st.
   `millside tags export` fits it to another number of stands. See docs/reference/plc-interface.md.
   These blocks have run only on OpenPLC. *)

(* Published beside MS_Tags. The agent writes only the Rsp members. *)
TYPE MS_MillTags :
STRUCT
    RspBending : ARRAY[1..7] OF REAL; (* plc.outputs.setpoint *)
    RspTrim : ARRAY[1..7] OF REAL;    (* plc.outputs.trim *)
    RspCrownBefore : REAL;            (* plc.outputs.prediction *)
    RspCrownAfter : REAL;             (* plc.outputs.crown_after *)
    ResCrown : REAL;                  (* plc.result.measured *)
    ResLength : REAL;                 (* plc.result.length *)
    ResRollingTime : REAL;            (* plc.result.rolling_time *)
    ResGap : REAL;                    (* plc.result.gap *)
END_STRUCT;
END_TYPE

(* Add Trim to Level 2's bending presets. Without an answer it is zero, and the mill runs as it did before.
   Forces are in kN for both sides together. *)
FUNCTION_BLOCK MS_Mill
VAR_INPUT
    Request : BOOL;   (* rising edge: the next bar's set-up is complete *)
    CoilId : STRING;  (* the next bar *)
    Preset : ARRAY[1..7] OF REAL; (* its bending presets; if they or CoilId change, ask again *)
    Apply : BOOL;     (* rising edge: the mill is empty, and the stands go to the next bar's set-up *)
    Automatic, Accept, Reject : BOOL;
    Withdraw : BOOL;  (* while TRUE, the running trim is taken out and no other is applied *)
    Report : BOOL;    (* rising edge: the values below are those of a finished bar *)
    ReportCoilId : STRING;
    Crown, RolledLength, RollingTime, Gap : REAL; (* um, m, s, and the pause before the bar in s *)
    Cobble : BOOL;
    Cycle : REAL := 0.01;  (* the task's period, s *)
    Rate : REAL := 100.0;  (* kN/s *)
    Lowest : ARRAY[1..7] OF REAL := [100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0];
    Highest : ARRAY[1..7] OF REAL := [2300.0, 2300.0, 2300.0, 2300.0, 1800.0, 1800.0, 1800.0];
    Cap : ARRAY[1..7] OF REAL := [0.0, 300.0, 300.0, 300.0, 200.0, 150.0, 100.0];
END_VAR
VAR_IN_OUT
    Tags : MS_Tags;
    Mill : MS_MillTags;
END_VAR
VAR_OUTPUT
    Trim : ARRAY[1..7] OF REAL;
    Load : BOOL;      (* TRUE for one scan: write the input tags now, and then hold them *)
    Offered, AgentAlive : BOOL;
    Verdict : INT;
END_VAR
VAR CONSTANT
    STANDS : INT := 7;
    TIMEOUT : TIME := T#1500MS;
    ROUNDING : REAL := 0.5;
    NO_CROWN : REAL := -9999.0; (* outside the line file's range for the crown, so it counts as none *)
END_VAR
VAR
    Link : MS_Handshake;
    Result : MS_Result;
    Applying : R_TRIG;
    Answer, Low, High : MS_Values;
    AskedPreset, Goal : ARRAY[1..7] OF REAL;
    Changed : BOOL;
    Reach : REAL;
    i : INT;
END_VAR

Answer.Count := 2 * STANDS;
Changed := CoilId <> Tags.ReqCoilId;
FOR i := 1 TO STANDS DO
    Answer.Item[i] := Mill.RspBending[i];
    Answer.Item[STANDS + i] := Mill.RspTrim[i];
    Reach := Cap[i] + ROUNDING;
    Low.Item[i] := Lowest[i];
    IF MS_Less(A := Lowest[i], B := AskedPreset[i] - Reach) THEN
        Low.Item[i] := AskedPreset[i] - Reach;
    END_IF;
    High.Item[i] := Highest[i];
    IF MS_Less(A := AskedPreset[i] + Reach, B := Highest[i]) THEN
        High.Item[i] := AskedPreset[i] + Reach;
    END_IF;
    Low.Item[STANDS + i] := -Reach;
    High.Item[STANDS + i] := Reach;
    Changed := Changed OR NOT MS_Inside(X := Preset[i] - AskedPreset[i], Low := -ROUNDING, High := ROUNDING);
END_FOR;
Applying(CLK := Apply);
Link(Request := Request, CoilId := CoilId, Timeout := TIMEOUT, Answer := Answer, Low := Low, High := High,
    Automatic := Automatic, Accept := Accept, Reject := Reject OR Withdraw OR Changed,
    TakeOver := Applying.Q, Tags := Tags);
Load := Link.Load;
Offered := Link.Offered;
AgentAlive := Link.AgentAlive;
Verdict := Link.Verdict;

FOR i := 1 TO STANDS DO
    IF Link.Use THEN
        (* From the setpoint, since that is what was checked against the actuator's range. *)
        Goal[i] := Link.Offer.Item[i] - AskedPreset[i];
    ELSIF Applying.Q OR Withdraw THEN
        Goal[i] := 0.0;
    END_IF;
    Trim[i] := MS_Ramp(Now := Trim[i], Goal := Goal[i], Most := Rate * Cycle);
    IF Load AND MS_Finite(X := Preset[i]) THEN
        AskedPreset[i] := Preset[i];
    END_IF;
    IF Link.Clear THEN
        Mill.RspBending[i] := 0.0;
        Mill.RspTrim[i] := 0.0;
    END_IF;
END_FOR;
IF Link.Clear THEN
    Mill.RspCrownBefore := 0.0;
    Mill.RspCrownAfter := 0.0;
END_IF;

Result(Report := Report, CoilId := ReportCoilId, Tags := Tags);
IF Result.Load THEN
    Mill.ResCrown := Crown;
    IF Cobble THEN
        Mill.ResCrown := NO_CROWN;
    END_IF;
    Mill.ResLength := RolledLength;
    Mill.ResRollingTime := RollingTime;
    Mill.ResGap := Gap;
END_IF;
END_FUNCTION_BLOCK
