(* Millside: the part that every line shares. It needs checksum.st. See docs/reference/plc-interface.md.
   These blocks have run only on OpenPLC. *)

(* One instance a line, published on the PLC's OPC UA server. The agent writes only the Rsp members.
   Beside each member stands its key in the line file. *)
TYPE MS_Tags :
STRUCT
    ReqBegin : DINT;                  (* plc.begin *)
    ReqSequence : DINT;               (* plc.trigger *)
    ReqCoilId : STRING;               (* plc.coil_id *)
    PlcHeartbeat : INT;               (* plc.heartbeat *)
    PlcFallback : BOOL;               (* plc.fallback *)
    RspSequence : DINT;               (* plc.outputs.sequence *)
    RspValid : BOOL;                  (* plc.outputs.valid *)
    RspCoilId : STRING;               (* plc.outputs.coil_id *)
    RspChecksum : DINT;               (* plc.outputs.checksum *)
    RspSource : INT;                  (* plc.outputs.source *)
    RspReason : INT;                  (* plc.outputs.reason *)
    RspHeartbeat : INT;               (* plc.outputs.heartbeat *)
    AckSequence : DINT;               (* plc.ack.sequence *)
    AckAccepted : BOOL;               (* plc.ack.accepted *)
    ResCounter : DINT;                (* plc.result.trigger *)
    ResCoilId : STRING;               (* plc.result.coil_id *)
END_STRUCT;
END_TYPE

(* Never 0, which is what a PLC holds after a restart. *)
FUNCTION MS_Next : DINT
VAR_INPUT
    Count : DINT;
END_VAR
IF Count >= 1 AND Count < 2147483647 THEN
    MS_Next := Count + 1;
ELSE
    MS_Next := 1;
END_IF;
END_FUNCTION

(* A < B, and FALSE unless both are finite. The blocks compare REALs nowhere else.
   The IF is needed: most PLCs work out both sides of an AND. *)
FUNCTION MS_Less : BOOL
VAR_INPUT
    A, B : REAL;
END_VAR
MS_Less := FALSE;
IF MS_Finite(X := A) AND MS_Finite(X := B) THEN
    MS_Less := A < B;
END_IF;
END_FUNCTION

FUNCTION MS_Inside : BOOL
VAR_INPUT
    X, Low, High : REAL;
END_VAR
MS_Inside := MS_Finite(X := X) AND MS_Finite(X := Low) AND MS_Finite(X := High)
    AND NOT MS_Less(A := X, B := Low) AND NOT MS_Less(A := High, B := X);
END_FUNCTION

FUNCTION MS_Limit : REAL
VAR_INPUT
    X, Low, High : REAL;
END_VAR
IF MS_Less(A := X, B := Low) THEN
    MS_Limit := Low;
ELSIF MS_Less(A := High, B := X) THEN
    MS_Limit := High;
ELSE
    MS_Limit := X;
END_IF;
END_FUNCTION

(* Stands still while Goal or Most is not finite. *)
FUNCTION MS_Ramp : REAL
VAR_INPUT
    Now, Goal, Most : REAL;
END_VAR
MS_Ramp := Now;
IF MS_Finite(X := Goal) AND MS_Finite(X := Most) THEN
    MS_Ramp := MS_Limit(X := Goal, Low := Now - Most, High := Now + Most);
END_IF;
END_FUNCTION

(* Asks, waits, checks, offers the answer to the operator, and acknowledges. Call it in every scan. *)
FUNCTION_BLOCK MS_Handshake
VAR_INPUT
    Request : BOOL;     (* rising edge: ask for CoilId *)
    CoilId : STRING;
    Timeout : TIME;
    Answer : MS_Values; (* the Rsp numbers that the checksum covers, in its order *)
    Low, High : MS_Values; (* the PLC's own limits for each of them *)
    Automatic : BOOL;   (* FALSE: an answer is applied only after Accept *)
    Accept : BOOL;      (* rising edge, so that a stuck button accepts nothing *)
    Reject : BOOL;
    TakeOver : BOOL;    (* TRUE for one scan: the coil needs its setpoint now *)
END_VAR
VAR_IN_OUT
    Tags : MS_Tags;
END_VAR
VAR_OUTPUT
    Load : BOOL;        (* TRUE for one scan: write the input tags now, and then hold them *)
    Clear : BOOL;       (* TRUE for one scan: zero the Rsp numbers *)
    AgentAlive : BOOL;  (* never TRUE without the agent's heartbeat *)
    Offered : BOOL;     (* Offer has passed every check, and waits for TakeOver *)
    Offer : MS_Values;
    Use : BOOL;         (* TRUE in the scan of TakeOver if Offer is to be applied *)
    Verdict : INT;      (* of the latest request; 0 while it is open *)
END_VAR
VAR CONSTANT
    HAS_HEARTBEAT : BOOL := TRUE; (* FALSE where the line file maps no outputs.heartbeat *)
    BEAT : TIME := T#500MS;
    DEAD : TIME := T#3S;
    APPLIED : INT := 1;
    NO_RECOMMENDATION : INT := 2;
    NO_AGENT : INT := 3;
    TIMED_OUT : INT := 4;
    MISMATCH : INT := 5;
    OUTSIDE_LIMITS : INT := 6;
    NOT_ACCEPTED : INT := 7;
END_VAR
VAR
    Booted, Heard, Moved, Open, Waiting, Wanted, Arrived, Whole, Valid : BOOL;
    Tick, Silent, Overdue : BOOL; (* a timer's Q is taken at its call: reading it later updates a Siemens timer *)
    LastBeat, Pulse, i : INT;
    Sequence : DINT;
    Asked : R_TRIG;
    Accepted : R_TRIG;
    Beating : TON;
    Silence : TON;
    Patience : TON;
END_VAR

Asked(CLK := Request);
Accepted(CLK := Accept);
Use := FALSE;
Clear := NOT Booted;
IF NOT Booted THEN
    (* Whatever was retained is of unknown age. The count goes on, so that the agent sees a change. *)
    Booted := TRUE;
    LastBeat := Tags.RspHeartbeat;
    Sequence := Tags.ReqSequence;
END_IF;

(* Heartbeats, both ways *)
Beating(IN := NOT Tick, PT := BEAT, Q => Tick);
IF Tick THEN
    Tags.PlcHeartbeat := Tags.PlcHeartbeat MOD 100 + 1;
END_IF;
Pulse := Tags.RspHeartbeat;
Moved := Pulse <> LastBeat;
LastBeat := Pulse;
Heard := Heard OR Moved;
IF Moved THEN
    Silence(IN := FALSE, PT := DEAD);
END_IF;
Silence(IN := TRUE, PT := DEAD, Q => Silent);
AgentAlive := Heard AND NOT Silent;

(* The inputs were written in the scan before, so the trigger comes last. *)
IF Load THEN
    Load := FALSE;
    Tags.ReqSequence := Sequence;
    Waiting := TRUE;
END_IF;

Patience(IN := Waiting, PT := Timeout, Q => Overdue);
IF Waiting THEN
    (* The server may write at any moment, so what is checked is a copy, and the copy is what is used. *)
    Arrived := Tags.RspSequence = Sequence;
    Valid := Tags.RspValid;
    Offer := Answer;
    Whole := FALSE;
    IF Arrived AND Tags.RspCoilId = Tags.ReqCoilId THEN
        Whole := Tags.RspChecksum
            = MS_Checksum(Sequence := Sequence, Valid := Valid, CoilId := Tags.ReqCoilId, Values := Offer);
    END_IF;
    (* A write is not atomic, so a torn answer may yet become whole: it is refused only at the timeout. *)
    IF HAS_HEARTBEAT AND NOT AgentAlive THEN
        Verdict := NO_AGENT;
    ELSIF Overdue AND Arrived AND NOT Whole THEN
        Verdict := MISMATCH;
    ELSIF Overdue THEN
        Verdict := TIMED_OUT;
    ELSIF Whole AND NOT Valid THEN
        Verdict := NO_RECOMMENDATION;
    ELSIF Whole THEN
        FOR i := 1 TO Offer.Count DO
            IF NOT MS_Inside(X := Offer.Item[i], Low := Low.Item[i], High := High.Item[i]) THEN
                Verdict := OUTSIDE_LIMITS;
            END_IF;
        END_FOR;
        Offered := Verdict = 0;
    END_IF;
END_IF;

(* The operator, and the coil's arrival. A new request ends the one before. *)
Wanted := Offered AND (Wanted OR Accepted.Q);
IF Open AND Verdict = 0 THEN
    IF TakeOver AND Offered AND NOT Reject AND (Automatic OR Wanted) THEN
        Verdict := APPLIED;
        Use := TRUE;
    ELSIF Reject OR (Offered AND (TakeOver OR Asked.Q)) THEN
        Verdict := NOT_ACCEPTED;
    ELSIF TakeOver OR Asked.Q THEN
        Verdict := TIMED_OUT;
    END_IF;
END_IF;
IF Open AND Verdict <> 0 THEN
    Tags.AckAccepted := Use;
    Tags.AckSequence := Sequence;
    Open := FALSE;
    Offered := FALSE;
END_IF;
Waiting := Waiting AND Open AND NOT Offered;
Patience(IN := Waiting, PT := Timeout);

IF Asked.Q THEN
    Sequence := MS_Next(Count := Sequence);
    Tags.ReqBegin := Sequence;
    Tags.ReqCoilId := CoilId;
    Verdict := 0;
    Wanted := FALSE;
    Open := TRUE;
    Load := TRUE;
    Clear := TRUE;
END_IF;
IF Clear THEN
    Tags.RspValid := FALSE;
    Tags.RspSequence := 0;
    Tags.RspCoilId := '';
    Tags.RspChecksum := 0;
    Tags.RspSource := 0;
    Tags.RspReason := 0;
END_IF;
END_FUNCTION_BLOCK

(* Reports a finished coil: its values in one scan, and the counter in the next. *)
FUNCTION_BLOCK MS_Result
VAR_INPUT
    Report : BOOL; (* rising edge *)
    CoilId : STRING;
END_VAR
VAR_IN_OUT
    Tags : MS_Tags;
END_VAR
VAR_OUTPUT
    Load : BOOL;   (* TRUE for one scan: write the Res values now *)
END_VAR
VAR
    Reported : R_TRIG;
END_VAR
IF Load THEN
    Tags.ResCounter := MS_Next(Count := Tags.ResCounter);
END_IF;
Reported(CLK := Report);
Load := Reported.Q;
IF Load THEN
    Tags.ResCoilId := CoilId;
END_IF;
END_FUNCTION_BLOCK
