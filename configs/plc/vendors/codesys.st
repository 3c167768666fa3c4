(* Millside: on CODESYS and TwinCAT, these two replace their namesakes in checksum.st.
   No compiler has seen them, and MS_SelfTest checks them. *)

FUNCTION MS_RealBits : DWORD
VAR_INPUT
    X : REAL;
END_VAR
VAR
    Overlay : POINTER TO DWORD;
END_VAR
Overlay := ADR(X);
MS_RealBits := Overlay^;
END_FUNCTION

FUNCTION MS_CharCode : INT
VAR_INPUT
    Chars : STRING;
    Place : INT;
END_VAR
MS_CharCode := BYTE_TO_INT(Chars[Place - 1]);
END_FUNCTION
