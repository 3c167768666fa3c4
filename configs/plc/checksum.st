(* Millside: the checksum over an answer. See docs/plc-interface.md.
   These blocks have not run on a PLC. Call MS_SelfTest once on yours: it must return TRUE.

   Vendors differ in how they expose the bytes of a STRING and the bits of a REAL,
   so both are worked out here with standard functions alone. *)

TYPE MS_Values :
STRUCT
    Count : INT;
    Item : ARRAY[1..32] OF REAL;
END_STRUCT
END_TYPE

(* Feeds the low bytes of Data into a CRC-32, least significant first. *)
FUNCTION MS_Crc : DWORD
VAR_INPUT
    Crc : DWORD;
    Data : DWORD;
    Bytes : INT;
END_VAR
VAR
    Sum : DWORD;
    i : INT;
END_VAR
Sum := Crc XOR Data;
FOR i := 1 TO 8 * Bytes DO
    IF (Sum AND DWORD#1) = DWORD#1 THEN
        Sum := SHR(Sum, 1) XOR DWORD#16#EDB88320;
    ELSE
        Sum := SHR(Sum, 1);
    END_IF;
END_FOR;
MS_Crc := Sum;
END_FUNCTION

(* The IEEE 754 bit pattern of a REAL. Halving and doubling are exact, so nothing is rounded. *)
FUNCTION MS_RealBits : DWORD
VAR_INPUT
    X : REAL;
END_VAR
VAR
    Size : REAL;
    Exponent : DINT;
    Bits : DWORD;
END_VAR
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
ELSIF Size >= 2.0 THEN
    Bits := DWORD#16#7F800000;
ELSE
    Bits := DWORD#16#7FC00000;
END_IF;
IF X < 0.0 THEN
    Bits := Bits OR DWORD#16#80000000;
END_IF;
MS_RealBits := Bits;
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
    Crc : DWORD;
    Code : INT;
    i : INT;
END_VAR
Crc := MS_Crc(Crc := DWORD#16#FFFFFFFF, Data := DINT_TO_DWORD(Sequence), Bytes := 4);
Crc := MS_Crc(Crc := Crc, Data := BOOL_TO_DWORD(Valid), Bytes := 1);
FOR i := 1 TO LEN(CoilId) DO
    Code := 31 + FIND(
        ' !"#$$%&$'()*+,-./0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\]^_`abcdefghijklmnopqrstuvwxyz{|}~',
        MID(CoilId, 1, i));
    Crc := MS_Crc(Crc := Crc, Data := INT_TO_DWORD(Code), Bytes := 1);
END_FOR;
IF Valid THEN
    FOR i := 1 TO Values.Count DO
        Crc := MS_Crc(Crc := Crc, Data := MS_RealBits(X := Values.Item[i]), Bytes := 4);
    END_FOR;
END_IF;
MS_Checksum := DWORD_TO_DINT((NOT Crc) AND DWORD#16#7FFFFFFF);
END_FUNCTION

(* The published test vector. *)
FUNCTION MS_SelfTest : BOOL
VAR
    Values : MS_Values;
END_VAR
Values.Count := 3;
Values.Item[1] := 531.25;
Values.Item[2] := 80.0;
Values.Item[3] := -0.375;
MS_SelfTest := MS_Checksum(Sequence := 42, Valid := TRUE, CoilId := 'G-0001234a', Values := Values) = 587374721
    AND MS_Checksum(Sequence := 42, Valid := FALSE, CoilId := 'G-0001234a', Values := Values) = 2143588396;
END_FUNCTION
