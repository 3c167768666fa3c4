(* Millside: on an S7-1200 or S7-1500, these two replace their namesakes in checksum.st.
   No compiler has seen them, and MS_SelfTest checks them. *)

FUNCTION MS_RealBits : DWORD
VAR_INPUT
    X : REAL;
END_VAR
MS_RealBits := REAL_TO_DWORD(X); (* Siemens copies the bits, where others round the number *)
END_FUNCTION

FUNCTION MS_CharCode : INT
VAR_INPUT
    Chars : STRING;
    Place : INT;
END_VAR
MS_CharCode := CHAR_TO_INT(Chars[Place]);
END_FUNCTION
