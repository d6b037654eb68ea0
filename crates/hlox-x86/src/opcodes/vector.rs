//! Instructions on vector registers, each with its VEX and EVEX encodings at every size.
//!
//! An array of two holds the forms for 32-bit and 64-bit lanes. One of four is for floats: those two,
//! and then the two scalar forms.

use hlox_kernel::{BinaryOp, Type};
use iced_x86::Code::{self, *};
use iced_x86::Register;
use pastey::paste;

use crate::Isa;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    #[default]
    Xmm,
    Ymm,
    Zmm,
}

impl Size {
    /// The smallest register that holds `bytes`.
    pub fn holding(bytes: usize) -> Size {
        match bytes {
            ..=16 => Size::Xmm,
            17..=32 => Size::Ymm,
            _ => Size::Zmm,
        }
    }

    pub fn of(ty: Type) -> Size {
        Size::holding(usize::from(ty.lanes) * ty.kind.bits() as usize / 8)
    }

    pub fn bytes(self) -> usize {
        16 << self as usize
    }

    pub fn first(self) -> Register {
        [Register::XMM0, Register::YMM0, Register::ZMM0][self as usize]
    }
}

/// The VEX encodings and the EVEX encodings, by size.
pub struct Opcode([Code; 2], [Code; 3]);

impl Opcode {
    /// `INVALID` where there is none, which the encoder refuses.
    pub fn encoding(&self, size: Size, isa: Isa) -> Code {
        match isa {
            Isa::Avx512 => self.1[size as usize],
            _ => *self.0.get(size as usize).unwrap_or(&INVALID),
        }
    }
}

/// The index of the form for `ty` in a table of two or four.
pub fn form(ty: Type) -> usize {
    usize::from(ty.kind.bits() == 64) + if ty.kind.is_float() && !ty.is_vector() { 2 } else { 0 }
}

const NO_VEX: [Code; 2] = [INVALID; 2];
const NO_EVEX: [Code; 3] = [INVALID; 3];

const fn scalar(vex: Code, evex: Code) -> Opcode {
    Opcode([vex, INVALID], [evex, INVALID, INVALID])
}

/// The instruction for a binary op that is neither bitwise nor emulated.
pub fn binary(op: BinaryOp, ty: Type) -> Option<&'static Opcode> {
    let forms: &[Opcode] = match (op, ty.kind.is_float()) {
        (BinaryOp::Add, true) => const { &floats!(Vadd, _er) },
        (BinaryOp::Subtract, true) => const { &floats!(Vsub, _er) },
        (BinaryOp::Multiply, true) => const { &floats!(Vmul, _er) },
        (BinaryOp::Divide, true) => const { &floats!(Vdiv, _er) },
        (BinaryOp::Scale, true) => &SCALE,
        (BinaryOp::Min, true) => const { &floats!(Vmin, _sae) },
        (BinaryOp::Max, true) => const { &floats!(Vmax, _sae) },
        (BinaryOp::Add, false) => &integers!(Vpadd),
        (BinaryOp::Subtract, false) => &SUBTRACT,
        (BinaryOp::Multiply, false) => &late_integers!(Vpmull),
        (BinaryOp::Min, false) => &late_integers!(Vpmins),
        (BinaryOp::Max, false) => &late_integers!(Vpmaxs),
        (BinaryOp::MinUnsigned, false) => &late_integers!(Vpminu),
        (BinaryOp::MaxUnsigned, false) => &late_integers!(Vpmaxu),
        (BinaryOp::ShiftLeft, false) => &integers!(Vpsllv),
        (BinaryOp::ShiftRightUnsigned, false) => &integers!(Vpsrlv),
        (BinaryOp::ShiftRightSigned, false) => &late_integers!(Vpsrav),
        (BinaryOp::RotateLeft, false) => &evex_only!(Vprolvd, Vprolvq),
        _ => return None,
    };
    forms.get(form(ty))
}

/// The instruction for a shift or rotation by an immediate.
pub fn shift(op: BinaryOp) -> Option<&'static [Opcode; 2]> {
    Some(match op {
        BinaryOp::ShiftLeft => &[shift!(Vpslld, b32_imm8), shift!(Vpsllq, b64_imm8)],
        BinaryOp::ShiftRightUnsigned => &SHIFT_RIGHT,
        BinaryOp::ShiftRightSigned => &[shift!(Vpsrad, b32_imm8), Opcode(NO_VEX, evex2!(Vpsraq, b64_imm8))],
        BinaryOp::RotateLeft => {
            &[Opcode(NO_VEX, evex2!(Vprold, b32_imm8)), Opcode(NO_VEX, evex2!(Vprolq, b64_imm8))]
        }
        _ => return None,
    })
}

/// Keeps the low one or two bytes of each `I32` lane.
pub fn truncation(bytes: usize) -> &'static Opcode {
    if bytes == 1 { &I32_TO_I8 } else { &I32_TO_I16 }
}

pub const SUBTRACT: [Opcode; 2] = integers!(Vpsub);
pub const SHIFT_RIGHT: [Opcode; 2] = [shift!(Vpsrld, b32_imm8), shift!(Vpsrlq, b64_imm8)];
/// The whole products of the even 32-bit lanes.
pub const MULTIPLY_EVEN_UNSIGNED: Opcode = both3!(Vpmuludq, b64);
pub const MULTIPLY_EVEN_SIGNED: Opcode = both3!(Vpmuldq, b64);
pub const ABS: [Opcode; 2] =
    [Opcode(vex2!(Vpabsd), evex2!(Vpabsd, b32)), Opcode(NO_VEX, evex2!(Vpabsq, b64))];
pub const LEADING_ZEROS: [Opcode; 2] =
    [Opcode(NO_VEX, evex2!(Vplzcntd, b32)), Opcode(NO_VEX, evex2!(Vplzcntq, b64))];

pub type Bitwise = [[Opcode; 2]; 2];
pub const BIT_AND: Bitwise = bitwise!(Vpand, Vand);
pub const BIT_AND_NOT: Bitwise = bitwise!(Vpandn, Vandn);
pub const BIT_OR: Bitwise = bitwise!(Vpor, Vor);
pub const BIT_XOR: Bitwise = bitwise!(Vpxor, Vxor);
pub const CLEAR: Opcode = both3!(Vxorps, b32);
pub const TERNARY_LOGIC: [Opcode; 2] =
    [Opcode(NO_VEX, evex3!(Vpternlogd, b32_imm8)), Opcode(NO_VEX, evex3!(Vpternlogq, b64_imm8))];

pub const PAIR_FMA: Opcode = Opcode(NO_VEX, evex3!(Vdpbf16ps, b32));
/// The orders 132, 213 and 231 of `a * b + c`, `a * b - c` and `c - a * b`.
pub const FMA: [[[Opcode; 4]; 3]; 3] = [
    [floats!(Vfmadd132, _er), floats!(Vfmadd213, _er), floats!(Vfmadd231, _er)],
    [floats!(Vfmsub132, _er), floats!(Vfmsub213, _er), floats!(Vfmsub231, _er)],
    [floats!(Vfnmadd132, _er), floats!(Vfnmadd213, _er), floats!(Vfnmadd231, _er)],
];
pub const SQRT: [Opcode; 4] = [
    Opcode(vex2!(Vsqrtps), evex2!(Vsqrtps, b32, _er)),
    Opcode(vex2!(Vsqrtpd), evex2!(Vsqrtpd, b64, _er)),
    scalar3!(Vsqrtss, m32, _er),
    scalar3!(Vsqrtsd, m64, _er),
];
pub const ROUND: [Opcode; 4] = [
    Opcode(vex2!(Vroundps, _imm8), evex2!(Vrndscaleps, b32_imm8, _sae)),
    Opcode(vex2!(Vroundpd, _imm8), evex2!(Vrndscalepd, b64_imm8, _sae)),
    scalar(VEX_Vroundss_xmm_xmm_xmmm32_imm8, EVEX_Vrndscaless_xmm_k1z_xmm_xmmm32_imm8_sae),
    scalar(VEX_Vroundsd_xmm_xmm_xmmm64_imm8, EVEX_Vrndscalesd_xmm_k1z_xmm_xmmm64_imm8_sae),
];
const SCALE: [Opcode; 4] = [
    Opcode(NO_VEX, evex3!(Vscalefps, b32, _er)),
    Opcode(NO_VEX, evex3!(Vscalefpd, b64, _er)),
    scalar(INVALID, EVEX_Vscalefss_xmm_k1z_xmm_xmmm32_er),
    scalar(INVALID, EVEX_Vscalefsd_xmm_k1z_xmm_xmmm64_er),
];
pub const EXPONENT: [Opcode; 4] = [
    Opcode(NO_VEX, evex2!(Vgetexpps, b32, _sae)),
    Opcode(NO_VEX, evex2!(Vgetexppd, b64, _sae)),
    scalar(INVALID, EVEX_Vgetexpss_xmm_k1z_xmm_xmmm32_sae),
    scalar(INVALID, EVEX_Vgetexpsd_xmm_k1z_xmm_xmmm64_sae),
];
pub const MANTISSA: [Opcode; 4] = [
    Opcode(NO_VEX, evex2!(Vgetmantps, b32_imm8, _sae)),
    Opcode(NO_VEX, evex2!(Vgetmantpd, b64_imm8, _sae)),
    scalar(INVALID, EVEX_Vgetmantss_xmm_k1z_xmm_xmmm32_imm8_sae),
    scalar(INVALID, EVEX_Vgetmantsd_xmm_k1z_xmm_xmmm64_imm8_sae),
];

pub const COMPARE_FLAGS: [Opcode; 2] = [alike!(Vucomiss_xmm_xmmm32, _sae), alike!(Vucomisd_xmm_xmmm64, _sae)];
pub const COMPARE_FLOATS: [Opcode; 4] = [
    into_mask!(Vcmpps, b32_imm8, _sae),
    into_mask!(Vcmppd, b64_imm8, _sae),
    scalar(INVALID, EVEX_Vcmpss_kr_k1_xmm_xmmm32_imm8_sae),
    scalar(INVALID, EVEX_Vcmpsd_kr_k1_xmm_xmmm64_imm8_sae),
];
pub const COMPARE_SIGNED: [Opcode; 2] = [into_mask!(Vpcmpd, b32_imm8), into_mask!(Vpcmpq, b64_imm8)];
pub const COMPARE_UNSIGNED: [Opcode; 2] = [into_mask!(Vpcmpud, b32_imm8), into_mask!(Vpcmpuq, b64_imm8)];
pub const TEST_ANY: [Opcode; 2] = [into_mask!(Vptestmd, b32), into_mask!(Vptestmq, b64)];
pub const TEST_NONE: [Opcode; 2] = [into_mask!(Vptestnmd, b32), into_mask!(Vptestnmq, b64)];
pub const BLEND: [Opcode; 2] = evex_only!(Vblendmps, Vblendmpd);

// AVX2 keeps masks in vectors.
pub const AVX2_COMPARE_FLOATS: [Opcode; 4] = [
    Opcode(vex3!(Vcmpps, _imm8), NO_EVEX),
    Opcode(vex3!(Vcmppd, _imm8), NO_EVEX),
    scalar(VEX_Vcmpss_xmm_xmm_xmmm32_imm8, INVALID),
    scalar(VEX_Vcmpsd_xmm_xmm_xmmm64_imm8, INVALID),
];
pub const AVX2_EQUAL: [Opcode; 2] = [Opcode(vex3!(Vpcmpeqd), NO_EVEX), Opcode(vex3!(Vpcmpeqq), NO_EVEX)];
pub const AVX2_GREATER: [Opcode; 2] = [Opcode(vex3!(Vpcmpgtd), NO_EVEX), Opcode(vex3!(Vpcmpgtq), NO_EVEX)];
pub const AVX2_TEST_SIGNS: Opcode = Opcode(vex2!(Vtestps), NO_EVEX);
pub const AVX2_BLEND: Opcode =
    Opcode([VEX_Vblendvps_xmm_xmm_xmmm128_xmm, VEX_Vblendvps_ymm_ymm_ymmm256_ymm], NO_EVEX);
pub const AVX2_BLEND_IMMEDIATE: Opcode = Opcode(vex3!(Vblendps, _imm8), NO_EVEX);
pub const AVX2_MASKED_LOAD: Opcode =
    Opcode([VEX_Vmaskmovps_xmm_xmm_m128, VEX_Vmaskmovps_ymm_ymm_m256], NO_EVEX);
pub const AVX2_MASKED_STORE: Opcode =
    Opcode([VEX_Vmaskmovps_m128_xmm_xmm, VEX_Vmaskmovps_m256_ymm_ymm], NO_EVEX);
pub const AVX2_SHUFFLE_BYTES: Opcode = Opcode(vex3!(Vpshufb), NO_EVEX);

pub const MOVE: Opcode = Opcode(vex2!(Vmovaps), evex2!(Vmovaps));
pub const LOAD: [Opcode; 4] = [
    Opcode(vex2!(Vmovups), evex2!(Vmovups)),
    Opcode(vex2!(Vmovupd), evex2!(Vmovupd)),
    scalar(VEX_Vmovss_xmm_m32, EVEX_Vmovss_xmm_k1z_m32),
    scalar(VEX_Vmovsd_xmm_m64, EVEX_Vmovsd_xmm_k1z_m64),
];
pub const STORE: [Opcode; 4] = [
    store!(Vmovups),
    store!(Vmovupd),
    scalar(VEX_Vmovss_m32_xmm, EVEX_Vmovss_m32_k1_xmm),
    scalar(VEX_Vmovsd_m64_xmm, EVEX_Vmovsd_m64_k1_xmm),
];
pub const FROM_GENERAL: [Opcode; 2] = [alike!(Vmovd_xmm_rm32), alike!(Vmovq_xmm_rm64)];
pub const TO_GENERAL: [Opcode; 2] = [alike!(Vmovd_rm32_xmm), alike!(Vmovq_rm64_xmm)];
pub const LANE_TO_GENERAL: [Opcode; 2] = [alike!(Vpextrd_rm32_xmm_imm8), alike!(Vpextrq_rm64_xmm_imm8)];
/// From memory or a vector register.
pub const BROADCAST: [Opcode; 2] = [
    Opcode(
        [VEX_Vpbroadcastd_xmm_xmmm32, VEX_Vpbroadcastd_ymm_xmmm32],
        [
            EVEX_Vbroadcastss_xmm_k1z_xmmm32,
            EVEX_Vbroadcastss_ymm_k1z_xmmm32,
            EVEX_Vbroadcastss_zmm_k1z_xmmm32,
        ],
    ),
    Opcode(
        [VEX_Vpbroadcastq_xmm_xmmm64, VEX_Vpbroadcastq_ymm_xmmm64],
        [
            EVEX_Vpbroadcastq_xmm_k1z_xmmm64,
            EVEX_Vbroadcastsd_ymm_k1z_xmmm64,
            EVEX_Vbroadcastsd_zmm_k1z_xmmm64,
        ],
    ),
];
pub const BROADCAST_GENERAL: [Opcode; 2] = [
    Opcode(
        NO_VEX,
        [EVEX_Vpbroadcastd_xmm_k1z_r32, EVEX_Vpbroadcastd_ymm_k1z_r32, EVEX_Vpbroadcastd_zmm_k1z_r32],
    ),
    Opcode(
        NO_VEX,
        [EVEX_Vpbroadcastq_xmm_k1z_r64, EVEX_Vpbroadcastq_ymm_k1z_r64, EVEX_Vpbroadcastq_zmm_k1z_r64],
    ),
];

pub const I8_TO_I32: Opcode = from_bytes!(Vpmovsxbd);
pub const U8_TO_I32: Opcode = from_bytes!(Vpmovzxbd);
pub const I16_TO_I32: Opcode = widening!(Vpmovsxwd);
pub const U16_TO_I32: Opcode = widening!(Vpmovzxwd);
pub const I32_TO_I64: Opcode = widening!(Vpmovsxdq);
pub const U32_TO_I64: Opcode = widening!(Vpmovzxdq);
const I32_TO_I8: Opcode =
    Opcode(NO_VEX, [EVEX_Vpmovdb_xmmm32_k1z_xmm, EVEX_Vpmovdb_xmmm64_k1z_ymm, EVEX_Vpmovdb_xmmm128_k1z_zmm]);
const I32_TO_I16: Opcode =
    Opcode(NO_VEX, [EVEX_Vpmovdw_xmmm64_k1z_xmm, EVEX_Vpmovdw_xmmm128_k1z_ymm, EVEX_Vpmovdw_ymmm256_k1z_zmm]);
pub const I64_TO_I32: Opcode =
    Opcode(NO_VEX, [INVALID, EVEX_Vpmovqd_xmmm128_k1z_ymm, EVEX_Vpmovqd_ymmm256_k1z_zmm]);
pub const F32_TO_F64: Opcode = widening!(Vcvtps2pd, b32, _sae);
pub const F64_TO_F32: Opcode = narrowing!(VEX_Vcvtpd2ps_xmm_ymmm256, Vcvtpd2ps, _er);
pub const F16_TO_F32: Opcode = widening!(Vcvtph2ps; _sae);
pub const F32_TO_F16: Opcode = Opcode(
    [VEX_Vcvtps2ph_xmmm64_xmm_imm8, VEX_Vcvtps2ph_xmmm128_ymm_imm8],
    [
        EVEX_Vcvtps2ph_xmmm64_k1z_xmm_imm8,
        EVEX_Vcvtps2ph_xmmm128_k1z_ymm_imm8,
        EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae,
    ],
);
/// By the width of the source, then of the result. Sized by the wider.
pub const INTEGERS_TO_FLOATS: [[Opcode; 2]; 2] = [
    [Opcode(vex2!(Vcvtdq2ps), evex2!(Vcvtdq2ps, b32, _er)), widening!(Vcvtdq2pd, b32, _er)],
    [narrowing!(INVALID, Vcvtqq2ps, _er), Opcode(NO_VEX, evex2!(Vcvtqq2pd, b64, _er))],
];
pub const FLOATS_TO_INTEGERS: [[Opcode; 2]; 2] = [
    [
        Opcode(vex2!(Vcvttps2dq), evex2!(Vcvttps2dq, b32, _sae)),
        Opcode(NO_VEX, [INVALID, EVEX_Vcvttps2qq_ymm_k1z_xmmm128b32, EVEX_Vcvttps2qq_zmm_k1z_ymmm256b32_sae]),
    ],
    [narrowing!(VEX_Vcvttpd2dq_xmm_ymmm256, Vcvttpd2dq, _sae), Opcode(NO_VEX, evex2!(Vcvttpd2qq, b64, _sae))],
];
pub const INTEGER_TO_FLOAT: [[Opcode; 2]; 2] = [
    [alike!(Vcvtsi2ss_xmm_xmm_rm32, _er), alike!(Vcvtsi2sd_xmm_xmm_rm32, _er)],
    [alike!(Vcvtsi2ss_xmm_xmm_rm64, _er), alike!(Vcvtsi2sd_xmm_xmm_rm64, _er)],
];
pub const FLOAT_TO_INTEGER: [[Opcode; 2]; 2] = [
    [alike!(Vcvttss2si_r32_xmmm32, _sae), alike!(Vcvttss2si_r64_xmmm32, _sae)],
    [alike!(Vcvttsd2si_r32_xmmm64, _sae), alike!(Vcvttsd2si_r64_xmmm64, _sae)],
];
/// By the width of the source.
pub const FLOAT_TO_FLOAT: [Opcode; 2] = [scalar3!(Vcvtss2sd, m32, _sae), scalar3!(Vcvtsd2ss, m64, _er)];

/// By the width of the indices, then of the data. Sized by the wider.
pub const GATHER: [[Opcode; 2]; 2] = [
    [
        Opcode(
            [VEX_Vgatherdps_xmm_vm32x_xmm, VEX_Vgatherdps_ymm_vm32y_ymm],
            [EVEX_Vgatherdps_xmm_k1_vm32x, EVEX_Vgatherdps_ymm_k1_vm32y, EVEX_Vgatherdps_zmm_k1_vm32z],
        ),
        Opcode(
            [INVALID, VEX_Vgatherdpd_ymm_vm32x_ymm],
            [INVALID, EVEX_Vgatherdpd_ymm_k1_vm32x, EVEX_Vgatherdpd_zmm_k1_vm32y],
        ),
    ],
    [
        Opcode(
            [INVALID, VEX_Vgatherqps_xmm_vm64y_xmm],
            [INVALID, EVEX_Vgatherqps_xmm_k1_vm64y, EVEX_Vgatherqps_ymm_k1_vm64z],
        ),
        Opcode(
            [INVALID, VEX_Vgatherqpd_ymm_vm64y_ymm],
            [INVALID, EVEX_Vgatherqpd_ymm_k1_vm64y, EVEX_Vgatherqpd_zmm_k1_vm64z],
        ),
    ],
];
pub const SCATTER: [[Opcode; 2]; 2] = [
    [
        Opcode(
            NO_VEX,
            [EVEX_Vscatterdps_vm32x_k1_xmm, EVEX_Vscatterdps_vm32y_k1_ymm, EVEX_Vscatterdps_vm32z_k1_zmm],
        ),
        Opcode(NO_VEX, [INVALID, EVEX_Vscatterdpd_vm32x_k1_ymm, EVEX_Vscatterdpd_vm32y_k1_zmm]),
    ],
    [
        Opcode(NO_VEX, [INVALID, EVEX_Vscatterqps_vm64y_k1_xmm, EVEX_Vscatterqps_vm64z_k1_ymm]),
        Opcode(NO_VEX, [INVALID, EVEX_Vscatterqpd_vm64y_k1_ymm, EVEX_Vscatterqpd_vm64z_k1_zmm]),
    ],
];

// Shuffles. A word is 32 bits, and a group is four words.
pub const EXTRACT_GROUP: Opcode = Opcode(
    [INVALID, VEX_Vextractf128_xmmm128_ymm_imm8],
    [INVALID, EVEX_Vextractf32x4_xmmm128_k1z_ymm_imm8, EVEX_Vextractf32x4_xmmm128_k1z_zmm_imm8],
);
pub const PERMUTE_IN_GROUPS: Opcode = Opcode(vex2!(Vpermilps, _imm8), evex2!(Vpermilps, b32_imm8));
pub const SHUFFLE_IN_GROUPS: Opcode = Opcode(vex3!(Vshufps, _imm8), evex3!(Vshufps, b32_imm8));
pub const UNPACK: [Opcode; 2] = [both3!(Vunpcklps, b32), both3!(Vunpckhps, b32)];
pub const SHUFFLE_GROUPS: Opcode = Opcode(
    NO_VEX,
    [INVALID, EVEX_Vshuff32x4_ymm_k1z_ymm_ymmm256b32_imm8, EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8],
);
pub const AVX2_SHUFFLE_GROUPS: Opcode = Opcode([INVALID, VEX_Vperm2f128_ymm_ymm_ymmm256_imm8], NO_EVEX);
pub const PERMUTE_PAIRS: Opcode =
    Opcode([INVALID, VEX_Vpermpd_ymm_ymmm256_imm8], [INVALID, EVEX_Vpermpd_ymm_k1z_ymmm256b64_imm8, INVALID]);
pub const ALIGN: Opcode = Opcode(NO_VEX, evex3!(Valignd, b32_imm8));
pub const PERMUTE: Opcode = Opcode(
    [INVALID, VEX_Vpermps_ymm_ymm_ymmm256],
    [INVALID, EVEX_Vpermps_ymm_k1z_ymm_ymmm256b32, EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32],
);
pub const PERMUTE_TWO: Opcode = Opcode(NO_VEX, evex3!(Vpermi2ps, b32));
