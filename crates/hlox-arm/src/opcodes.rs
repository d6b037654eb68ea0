//! The table of instructions: for each, its word with all fields zero, and how it is written.
//!
//! Registers go in the fields `d`, `n`, `m` and `a`. `listing` reads the placeholders between angle
//! brackets, and its test checks every entry against GNU binutils.

use hlox_kernel::{Kind, Type};

/// Where an instruction has the size of its operands.
#[derive(Clone, Copy)]
enum Sizing {
    Fixed,
    General,
    /// As `General`, and again in the `N` bit.
    Bitfield,
    ScalarFloat,
    Floats,
    Integers,
    /// Only whether the vector has 64 or 128 bits.
    Length,
}

#[derive(Clone, Copy)]
pub struct Opcode {
    pub bits: u32,
    pub name: &'static str,
    pub operands: &'static str,
    sizing: Sizing,
}

impl Opcode {
    /// The word for operands of type `ty`, in which a mask stands as integers.
    pub fn at(self, ty: Type) -> u32 {
        let wide = u32::from(ty.kind.bits() == 64);
        let full = u32::from(ty.kind.bits() * u32::from(ty.lanes) == 128) << 30;
        debug_assert!(ty.kind != Kind::Bool || !ty.is_vector());
        self.bits
            | match self.sizing {
                Sizing::Fixed => 0,
                Sizing::General => wide << 31,
                Sizing::Bitfield => wide << 31 | wide << 22,
                Sizing::ScalarFloat => wide << 22,
                Sizing::Floats => full | wide << 22,
                Sizing::Integers => full | (2 + wide) << 22,
                Sizing::Length => full,
            }
    }
}

macro_rules! opcodes {
    ($($sizing:ident $operands:literal: $($constant:ident $name:literal $bits:literal),+;)+) => {
        $($(pub const $constant: Opcode =
            Opcode { bits: $bits, name: $name, operands: $operands, sizing: Sizing::$sizing };)+)+

        /// An alias comes before the instruction that it is a case of.
        pub const ALL: &[Opcode] = &[$($($constant,)+)+];
    };
}

opcodes! {
    // General registers.
    General "<Rd>, <Rm>": MOV "mov" 0x2a00_03e0, MVN "mvn" 0x2a20_03e0, NEG "neg" 0x4b00_03e0;
    General "<Rn>, <Rm>": CMP "cmp" 0x6b00_001f, TST "tst" 0x6a00_001f;
    General "<Rd>, <Rn>, <Rm><shift>": ADD "add" 0x0b00_0000, SUB "sub" 0x4b00_0000;
    General "<Rd>, <Rn>, <Rm>":
        AND "and" 0x0a00_0000, ORR "orr" 0x2a00_0000, EOR "eor" 0x4a00_0000, MUL "mul" 0x1b00_7c00,
        UDIV "udiv" 0x1ac0_0800, SDIV "sdiv" 0x1ac0_0c00,
        LSL "lsl" 0x1ac0_2000, LSR "lsr" 0x1ac0_2400, ASR "asr" 0x1ac0_2800, ROR "ror" 0x1ac0_2c00;
    General "<Rd>, <Rn>, <Rm>, <Ra>": MADD "madd" 0x1b00_0000, MSUB "msub" 0x1b00_8000;
    General "<Rd>, <Rn>": CLZ "clz" 0x5ac0_1000;
    General "<Pd>, <Pn>, <addend>": ADD_IMMEDIATE "add" 0x1100_0000, SUB_IMMEDIATE "sub" 0x5100_0000;
    General "<Pn>, <addend>": CMP_IMMEDIATE "cmp" 0x7100_001f, CMN_IMMEDIATE "cmn" 0x3100_001f;
    General "<Pd>, <Rn>, <pattern>":
        AND_IMMEDIATE "and" 0x1200_0000, ORR_IMMEDIATE "orr" 0x3200_0000, EOR_IMMEDIATE "eor" 0x5200_0000;
    General "<Rn>, <pattern>": TST_IMMEDIATE "tst" 0x7200_001f;
    General "<Rd>, <halfword>": MOVN "movn" 0x1280_0000, MOVZ "movz" 0x5280_0000, MOVK "movk" 0x7280_0000;
    General "<Rd>, <opposite>": CSET "cset" 0x1a9f_07e0;
    General "<Rd>, <Rn>, <Rm>, <condition>": CSEL "csel" 0x1a80_0000, CSNEG "csneg" 0x5a80_0400;
    Bitfield "<Rd>, <Rn>, <left>": LSL_IMMEDIATE "lsl" 0x5300_0000;
    Bitfield "<Rd>, <Rn>, <right>": LSR_IMMEDIATE "lsr" 0x5300_0000, ASR_IMMEDIATE "asr" 0x1300_0000;
    Bitfield "<Rd>, <Rn>, <Rm>, <lowest>": EXTR "extr" 0x1380_0000;
    Fixed "<Bd>, <Bn>, <Xm>, uxtx": ADD_TO_ADDRESS "add" 0x8b20_6000;
    Fixed "<Xd>, <Wn>": SXTW "sxtw" 0x9340_7c00;
    Fixed "<Xd>, <Xn>, <Xm>": SMULH "smulh" 0x9b40_7c00, UMULH "umulh" 0x9bc0_7c00;
    Fixed "<Xd>, <Wn>, <Wm>": SMULL "smull" 0x9b20_7c00, UMULL "umull" 0x9ba0_7c00;

    // Control.
    Fixed "<far>": B "b" 0x1400_0000, BL "bl" 0x9400_0000;
    Fixed "<near>": B_IF "b.<test>" 0x5400_0000;
    General "<Rd>, <near>": CBZ "cbz" 0x3400_0000, CBNZ "cbnz" 0x3500_0000;
    Fixed "<Xn>": BLR "blr" 0xd63f_0000;
    Fixed "<Xd>, .": ADRP "adrp" 0x9000_0000;
    Fixed "": RET "ret" 0xd65f_03c0, NOP "nop" 0xd503_201f;
    Fixed "#1": BRK "brk" 0xd420_0020;
    Fixed "x29, x30, [sp, #-16]!": PUSH_FRAME_RECORD "stp" 0xa9bf_7bfd;
    Fixed "x29, x30, [sp], #16": POP_FRAME_RECORD "ldp" 0xa8c1_7bfd;

    // Memory.
    Fixed "<Wd>, <address>":
        LDRB "ldrb" 0x3840_0000, LDRSB "ldrsb" 0x38c0_0000, LDRH "ldrh" 0x7840_0000,
        LDRSH "ldrsh" 0x78c0_0000, LDR_W "ldr" 0xb840_0000,
        STRB "strb" 0x3800_0000, STRH "strh" 0x7800_0000, STR_W "str" 0xb800_0000;
    Fixed "<Xd>, <address>": LDR_X "ldr" 0xf840_0000, STR_X "str" 0xf800_0000;
    Fixed "<Yd>, <address>": LDR_B "ldr" 0x3c40_0000, STR_B "str" 0x3c00_0000;
    Fixed "<Hd>, <address>": LDR_H "ldr" 0x7c40_0000, STR_H "str" 0x7c00_0000;
    Fixed "<Sd>, <address>": LDR_S "ldr" 0xbc40_0000, STR_S "str" 0xbc00_0000;
    Fixed "<Dd>, <address>": LDR_D "ldr" 0xfc40_0000, STR_D "str" 0xfc00_0000;
    Fixed "<Qd>, <address>": LDR_Q "ldr" 0x3cc0_0000, STR_Q "str" 0x3c80_0000;
    Fixed "pldl1keep, <address>": PRFM "prfm" 0xf880_0000;
    Fixed "<Qd>, <near>": LDR_LITERAL "ldr" 0x9c00_0000;
    Fixed "<Xd>, <Xa>, <pair8>": LDP_X "ldp" 0xa940_0000, STP_X "stp" 0xa900_0000;
    Fixed "<Dd>, <Da>, <pair8>": LDP_D "ldp" 0x6d40_0000, STP_D "stp" 0x6d00_0000;
    Fixed "<Qd>, <Qa>, <pair16>": LDP_Q "ldp" 0xad40_0000, STP_Q "stp" 0xad00_0000;
    Fixed "<piece>, [<Bn>]": LD1 "ld1" 0x0d40_0000, ST1 "st1" 0x0d00_0000;
    Fixed "{<Vd>.4s}, [<Bn>]": LD1R_S "ld1r" 0x4d40_c800;
    Fixed "{<Vd>.2d}, [<Bn>]": LD1R_D "ld1r" 0x4d40_cc00;

    // Scalar floats.
    ScalarFloat "<Fd>, <Fn>, <Fm>":
        FADD "fadd" 0x1e20_2800, FSUB "fsub" 0x1e20_3800, FMUL "fmul" 0x1e20_0800,
        FDIV "fdiv" 0x1e20_1800, FMAX "fmax" 0x1e20_4800, FMIN "fmin" 0x1e20_5800;
    ScalarFloat "<Fd>, <Fn>":
        FABS "fabs" 0x1e20_c000, FNEG "fneg" 0x1e21_4000, FSQRT "fsqrt" 0x1e21_c000,
        FRINTN "frintn" 0x1e24_4000, FRINTP "frintp" 0x1e24_c000,
        FRINTM "frintm" 0x1e25_4000, FRINTZ "frintz" 0x1e25_c000;
    ScalarFloat "<Fd>, <Fn>, <Fm>, <Fa>":
        FMADD "fmadd" 0x1f00_0000, FMSUB "fmsub" 0x1f00_8000, FNMSUB "fnmsub" 0x1f20_8000;
    ScalarFloat "<Fn>, <Fm>": FCMP "fcmp" 0x1e20_2000;
    ScalarFloat "<Fd>, <Fn>, <Fm>, <condition>": FCSEL "fcsel" 0x1e20_0c00;
    ScalarFloat "<Fd>, <Wn>": SCVTF_W "scvtf" 0x1e22_0000;
    ScalarFloat "<Fd>, <Xn>": SCVTF_X "scvtf" 0x9e22_0000;
    ScalarFloat "<Wd>, <Fn>": FCVTZS_W "fcvtzs" 0x1e38_0000;
    ScalarFloat "<Xd>, <Fn>": FCVTZS_X "fcvtzs" 0x9e38_0000;
    Fixed "<Dd>, <Sn>": FCVT_TO_DOUBLE "fcvt" 0x1e22_c000;
    Fixed "<Sd>, <Dn>": FCVT_FROM_DOUBLE "fcvt" 0x1e62_4000;
    Fixed "<Hd>, <Sn>": FCVT_TO_HALF "fcvt" 0x1e23_c000;
    Fixed "<Sd>, <Hn>": FCVT_FROM_HALF "fcvt" 0x1ee2_4000;
    Bitfield "<Rd>, <Gn>": FMOV_TO_GENERAL "fmov" 0x1e26_0000;
    Bitfield "<Gd>, <Rn>": FMOV_FROM_GENERAL "fmov" 0x1e27_0000;

    // Vectors of floats.
    Floats "<Vd>.<f>, <Vn>.<f>, <Vm>.<f>":
        VFADD "fadd" 0x0e20_d400, VFSUB "fsub" 0x0ea0_d400, VFMUL "fmul" 0x2e20_dc00,
        VFDIV "fdiv" 0x2e20_fc00, VFMAX "fmax" 0x0e20_f400, VFMIN "fmin" 0x0ea0_f400,
        FMLA "fmla" 0x0e20_cc00, FMLS "fmls" 0x0ea0_cc00,
        FCMEQ "fcmeq" 0x0e20_e400, FCMGE "fcmge" 0x2e20_e400, FCMGT "fcmgt" 0x2ea0_e400;
    Floats "<Vd>.<f>, <Vn>.<f>, <Vm>.<factor>":
        FMLA_ELEMENT "fmla" 0x0f80_1000, FMLS_ELEMENT "fmls" 0x0f80_5000, FMUL_ELEMENT "fmul" 0x0f80_9000;
    Floats "<Vd>.<f>, <Vn>.<f>":
        VFABS "fabs" 0x0ea0_f800, VFNEG "fneg" 0x2ea0_f800, VFSQRT "fsqrt" 0x2ea1_f800,
        VFRINTN "frintn" 0x0e21_8800, VFRINTP "frintp" 0x0ea1_8800,
        VFRINTM "frintm" 0x0e21_9800, VFRINTZ "frintz" 0x0ea1_9800,
        VSCVTF "scvtf" 0x0e21_d800, VFCVTZS "fcvtzs" 0x0ea1_b800;
    Fixed "<Vd>.4s, <Vn>.4h": FCVTL_H "fcvtl" 0x0e21_7800, SXTL_H "sxtl" 0x0f10_a400, UXTL_H "uxtl" 0x2f10_a400;
    Fixed "<Vd>.2d, <Vn>.2s": FCVTL_S "fcvtl" 0x0e61_7800, SXTL_S "sxtl" 0x0f20_a400, UXTL_S "uxtl" 0x2f20_a400;
    Fixed "<Vd>.4h, <Vn>.4s": FCVTN_H "fcvtn" 0x0e21_6800, XTN_H "xtn" 0x0e61_2800;
    Fixed "<Vd>.2s, <Vn>.2d": FCVTN_S "fcvtn" 0x0e61_6800, XTN_S "xtn" 0x0ea1_2800, SQXTN_S "sqxtn" 0x0ea1_4800;

    // Vectors of integers and bits.
    Integers "<Vd>.<i>, <Vn>.<i>, <Vm>.<i>":
        VADD "add" 0x0e20_8400, VSUB "sub" 0x2e20_8400, SSHL "sshl" 0x0e20_4400, USHL "ushl" 0x2e20_4400,
        CMEQ "cmeq" 0x2e20_8c00, CMTST "cmtst" 0x0e20_8c00, CMGT "cmgt" 0x0e20_3400,
        CMGE "cmge" 0x0e20_3c00, CMHI "cmhi" 0x2e20_3400, CMHS "cmhs" 0x2e20_3c00,
        ZIP1 "zip1" 0x0e00_3800, ZIP2 "zip2" 0x0e00_7800, UZP1 "uzp1" 0x0e00_1800,
        UZP2 "uzp2" 0x0e00_5800, TRN1 "trn1" 0x0e00_2800, TRN2 "trn2" 0x0e00_6800;
    Integers "<Vd>.<i>, <Vn>.<i>": VABS "abs" 0x0e20_b800, VNEG "neg" 0x2e20_b800;
    Length "<Vd>.<s>, <Vn>.<s>, <Vm>.<s>":
        VMUL "mul" 0x0ea0_9c00, MLA "mla" 0x0ea0_9400, SMAX "smax" 0x0ea0_6400, SMIN "smin" 0x0ea0_6c00,
        UMAX "umax" 0x2ea0_6400, UMIN "umin" 0x2ea0_6c00, UMAXP "umaxp" 0x2ea0_a400;
    Length "<Vd>.<s>, <Vn>.<s>": VCLZ "clz" 0x2ea0_4800, REV64 "rev64" 0x0ea0_0800;
    Length "<Vd>.<b>, <twice>.<b>": VMOV "mov" 0x0ea0_1c00;
    Length "<Vd>.<b>, <Vn>.<b>, <Vm>.<b>":
        VAND "and" 0x0e20_1c00, VBIC "bic" 0x0e60_1c00, VORR "orr" 0x0ea0_1c00, VORN "orn" 0x0ee0_1c00,
        VEOR "eor" 0x2e20_1c00, BSL "bsl" 0x2e60_1c00, BIT "bit" 0x2ea0_1c00, BIF "bif" 0x2ee0_1c00;
    Length "<Vd>.<b>, <Vn>.<b>": VMVN "mvn" 0x2e20_5800, CNT "cnt" 0x0e20_5800;
    Length "<Vd>.<shifted>, <Vn>.<shifted>, <lanes_left>": SHL "shl" 0x0f00_5400;
    Length "<Vd>.<shifted>, <Vn>.<shifted>, <lanes_right>":
        SSHR "sshr" 0x0f00_0400, USHR "ushr" 0x2f00_0400, SRI "sri" 0x2f00_4400;
    Fixed "<Vd>.4s, <Vn>.4h, #16": SHLL_H "shll" 0x2e61_3800;
    Fixed "<Vd>.4h, <Vn>.4s, #16": SHRN_H "shrn" 0x0f10_8400;
    Fixed "<Vd>.8h, <Vn>.8b": SXTL_B "sxtl" 0x0f08_a400, UXTL_B "uxtl" 0x2f08_a400;
    Fixed "<Vd>.8b, <Vn>.8h": XTN_B "xtn" 0x0e21_2800;
    Fixed "<Vd>.8h, <Vn>.16b": UADDLP_B "uaddlp" 0x6e20_2800;
    Fixed "<Vd>.4s, <Vn>.8h": UADDLP_H "uaddlp" 0x6e60_2800;
    Fixed "<Vd>.2d, <Vn>.4s": UADDLP_S "uaddlp" 0x6ea0_2800;
    Fixed "<Yd>, <Vn>.8b": ADDV_B "addv" 0x0e31_b800;
    Fixed "<Vd>.2d, <Vn>.2s, <Vm>.2s": VSMULL "smull" 0x0ea0_c000, VUMULL "umull" 0x2ea0_c000;
    Fixed "<Vd>.2d, <Vn>.4s, <Vm>.4s": VSMULL2 "smull2" 0x4ea0_c000, VUMULL2 "umull2" 0x6ea0_c000;

    // Moving lanes, and constants.
    Length "<Vd>.<b>, <Vn>.<b>, <Vm>.<b>, <first_byte>": EXT "ext" 0x2e00_0000;
    Fixed "<Vd>.16b, {<Vn>.16b}, <Vm>.16b": TBL "tbl" 0x4e00_0000, TBX "tbx" 0x4e00_1000;
    Fixed "<Vd>.<filled>, <Vn>.<lane>": DUP_ELEMENT "dup" 0x4e00_0400;
    Fixed "<Vd>.<filled>, <Ln>": DUP "dup" 0x4e00_0c00;
    Fixed "<Vd>.<lane>, <Vn>.<source_lane>": INS_ELEMENT "mov" 0x6e00_0400;
    Fixed "<Vd>.<lane>, <Ln>": INS "mov" 0x4e00_1c00;
    Fixed "<Wd>, <Vn>.<s_lane>": UMOV_S "mov" 0x0e04_3c00;
    Fixed "<Xd>, <Vn>.<d_lane>": UMOV_D "mov" 0x4e08_3c00;
    Fixed "<Xd>, <Vn>.<s_lane>": SMOV_S "smov" 0x4e04_2c00;
    Fixed "<Vd>.2d, <byte_mask>": MOVI_BYTES "movi" 0x6f00_e400;
    Fixed "<Vd>.4s, <shifted_byte>": MOVI "movi" 0x4f00_0400, MVNI "mvni" 0x6f00_0400;
    Fixed "<Vd>.4s, <float>": FMOV_S "fmov" 0x4f00_f400;
    Fixed "<Vd>.2d, <float>": FMOV_D "fmov" 0x6f00_f400;
}
