(* Millside: one setpoint for each coil, on any line. It needs checksum.st and handshake.st.
   See docs/reference/plc-interface.md. These blocks have run only on OpenPLC. *)

(* Published beside MS_Tags. The agent writes only the Rsp member. *)
TYPE MS_DirectTags :
STRUCT
    RspSetpoint : REAL;               (* plc.outputs.setpoint *)
    ResMeasured : REAL;               (* plc.result.measured *)
    ResGood : BOOL;                   (* plc.result.good *)
END_STRUCT;
END_TYPE

(* Setpoint is the agent's for a coil whose answer passed every check. For any other coil it follows Preset. *)
FUNCTION_BLOCK MS_Direct
VAR_INPUT
    Request : BOOL;   (* rising edge: the next coil's data is complete *)
    CoilId : STRING;  (* the next coil; if it changes before Apply, ask again *)
    Apply : BOOL;     (* rising edge: the next coil becomes the running one *)
    Preset : REAL;    (* the plant's own setpoint for the running coil *)
    Automatic, Accept, Reject : BOOL;
    Withdraw : BOOL;  (* while TRUE, the running answer is taken out and no other is applied *)
    Report : BOOL;    (* rising edge: the values below are those of a finished coil *)
    ReportCoilId : STRING;
    Measured : REAL;
    Good : BOOL := TRUE;
    Lowest : REAL := 490.0;
    Highest : REAL := 570.0;
END_VAR
VAR_IN_OUT
    Tags : MS_Tags;
    Direct : MS_DirectTags;
END_VAR
VAR_OUTPUT
    Setpoint : REAL;
    FromAgent : BOOL;
    Load : BOOL;      (* TRUE for one scan: write the input tags now, and then hold them *)
    Offered, AgentAlive : BOOL;
    Verdict : INT;
END_VAR
VAR CONSTANT
    TIMEOUT : TIME := T#5S;
END_VAR
VAR
    Link : MS_Handshake;
    Result : MS_Result;
    Applying : R_TRIG;
    Answer, Low, High : MS_Values;
END_VAR

Answer.Count := 1;
Answer.Item[1] := Direct.RspSetpoint;
Low.Item[1] := Lowest;
High.Item[1] := Highest;
Applying(CLK := Apply);
Link(Request := Request, CoilId := CoilId, Timeout := TIMEOUT, Answer := Answer, Low := Low, High := High,
    Automatic := Automatic, Accept := Accept, Reject := Reject OR Withdraw OR CoilId <> Tags.ReqCoilId,
    TakeOver := Applying.Q, Tags := Tags);
Load := Link.Load;
Offered := Link.Offered;
AgentAlive := Link.AgentAlive;
Verdict := Link.Verdict;

IF Link.Use THEN
    FromAgent := TRUE;
    Setpoint := Link.Offer.Item[1];
ELSIF Applying.Q OR Withdraw THEN
    FromAgent := FALSE;
END_IF;
IF NOT FromAgent AND MS_Finite(X := Preset) THEN
    Setpoint := Preset;
END_IF;
IF Link.Clear THEN
    Direct.RspSetpoint := 0.0;
END_IF;

Result(Report := Report, CoilId := ReportCoilId, Tags := Tags);
IF Result.Load THEN
    Direct.ResMeasured := Measured;
    Direct.ResGood := Good;
END_IF;
END_FUNCTION_BLOCK
