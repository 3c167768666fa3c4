(* Millside: the checksum over an answer. See docs/reference/plc-interface.md.
   These blocks have run only on OpenPLC. Call MS_SelfTest(Sequence := 42) once on yours: it must return TRUE.

   Vendors differ in how they expose the bits of a REAL and the bytes of a STRING. MS_RealBits and
   MS_CharCode work them out with standard functions. The files in vendors/ replace these two, and no other. *)

TYPE MS_Values :
STRUCT
    Count : INT;
    Item : ARRAY[1..32] OF REAL;
END_STRUCT;
END_TYPE

(* The IEEE 754 bit pattern of a REAL. Halving and doubling are exact, so nothing is rounded. *)
FUNCTION MS_RealBits : DWORD
VAR_INPUT
    X : REAL;
END_VAR
VAR
    Spelled : STRING;
    Size : REAL;
    Exponent : DINT;
    Bits : DWORD;
END_VAR
Spelled := REAL_TO_STRING(X); (* NaN is known by its spelling, since it must not be compared *)
IF FIND(Spelled, 'a') > 0 OR FIND(Spelled, 'A') > 0 THEN
    Bits := DWORD#16#7FC00000;
ELSE
    Size := ABS(X);
    Exponent := 127;
    WHILE Size >= 2.0 AND Exponent < 255 DO
        Size := Size * 0.5;
        Exponent := Exponent + 1;
    END_WHILE;
    WHILE Size < 1.0 AND Exponent > 1 DO
        Size := Size * 2.0;
        Exponent := Exponent - 1;
    END_WHILE;
    IF Size < 2.0 THEN
        (* The leading 1 of Size carries into the exponent. Zero and the subnormals have none. *)
        Bits := DINT_TO_DWORD((Exponent - 1) * 8388608 + REAL_TO_DINT(Size * 8388608.0));
    ELSE
        Bits := DWORD#16#7F800000;
    END_IF;
    IF X < 0.0 THEN
        Bits := Bits OR DWORD#16#80000000;
    END_IF;
END_IF;
MS_RealBits := Bits;
END_FUNCTION

(* The ASCII code of a printable character. The first one of a text has Place 1. *)
FUNCTION MS_CharCode : INT
VAR_INPUT
    Chars : STRING;
    Place : INT;
END_VAR
MS_CharCode := 31 + FIND(
    ' !"#$$%&$'()*+,-./0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\]^_`abcdefghijklmnopqrstuvwxyz{|}~',
    MID(Chars, 1, Place));
END_FUNCTION

(* FALSE for NaN and the infinities. It reads the bits, because a comparison with NaN stops some PLCs. *)
FUNCTION MS_Finite : BOOL
VAR_INPUT
    X : REAL;
END_VAR
MS_Finite := (MS_RealBits(X := X) AND DWORD#16#7F800000) <> DWORD#16#7F800000;
END_FUNCTION

(* Feeds the low bytes of Data into a CRC-32, least significant first. *)
FUNCTION MS_Crc : DWORD
VAR_INPUT
    Crc : DWORD;
    Data : DWORD;
    Bytes : INT;
END_VAR
VAR
    Sum, Halved : DWORD;
    i : INT;
END_VAR
Sum := Crc XOR Data;
FOR i := 1 TO 8 * Bytes DO
    Halved := UDINT_TO_DWORD(DWORD_TO_UDINT(Sum) / UDINT#2);
    IF (Sum AND DWORD#1) = DWORD#1 THEN
        Sum := Halved XOR DWORD#16#EDB88320;
    ELSE
        Sum := Halved;
    END_IF;
END_FOR;
MS_Crc := Sum;
END_FUNCTION

(* A coil id must be printable ASCII. Any other character fails the checksum, and the preset stays. *)
FUNCTION MS_Checksum : DINT
VAR_INPUT
    Sequence : DINT;
    Valid : BOOL;
    CoilId : STRING;
    Values : MS_Values;
END_VAR
VAR
    Crc, Bits : DWORD;
    i : INT;
END_VAR
Crc := MS_Crc(Crc := DWORD#16#FFFFFFFF, Data := DINT_TO_DWORD(Sequence), Bytes := 4);
Crc := MS_Crc(Crc := Crc, Data := BOOL_TO_DWORD(Valid), Bytes := 1);
FOR i := 1 TO LEN(CoilId) DO
    Crc := MS_Crc(Crc := Crc, Data := INT_TO_DWORD(MS_CharCode(Chars := CoilId, Place := i)), Bytes := 1);
END_FOR;
IF Valid THEN
    FOR i := 1 TO Values.Count DO
        Bits := MS_RealBits(X := Values.Item[i]);
        IF Bits = DWORD#16#80000000 THEN
            Bits := DWORD#0; (* -0 counts as 0 *)
        END_IF;
        Crc := MS_Crc(Crc := Crc, Data := Bits, Bytes := 4);
    END_FOR;
END_IF;
MS_Checksum := DWORD_TO_DINT((NOT Crc) AND DWORD#16#7FFFFFFF);
END_FUNCTION

(* The published test vector, whose Sequence is 42. The standard allows no function without an input. *)
FUNCTION MS_SelfTest : BOOL
VAR_INPUT
    Sequence : DINT;
END_VAR
VAR
    Values : MS_Values;
END_VAR
Values.Count := 3;
Values.Item[1] := 531.25;
Values.Item[2] := 80.0;
Values.Item[3] := -0.375;
MS_SelfTest :=
    MS_Checksum(Sequence := Sequence, Valid := TRUE, CoilId := 'G-0001234a', Values := Values) = 587374721
    AND MS_Checksum(Sequence := Sequence, Valid := FALSE, CoilId := 'G-0001234a', Values := Values) = 2143588396;
END_FUNCTION
