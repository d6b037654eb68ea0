//! Register allocation, by regalloc2.

use regalloc2::{
    Allocation, Ctx, Inst, InstRange, MachineEnv, Operand, Output, PReg, PRegSet, RegClass, VReg,
};

use crate::frame::SLOT_BYTES;
use crate::layout::NodeId;
use crate::{Error, Layout, MachineInst, Program, Role, VECTOR};

/// The registers that one function may use.
pub struct Registers {
    /// Those that cost nothing to use, in the order of [`RegClass`].
    pub free: [PRegSet; 3],
    /// Those that the function must save first.
    pub saved: [PRegSet; 3],
    /// Those that a call destroys, without the one that holds its result.
    pub call_clobbers: PRegSet,
    /// The size of a spilled vector register.
    pub spill_bytes: usize,
}

/// The number of an allocated register within its file.
#[inline]
pub fn register_number(place: Allocation) -> u32 {
    PReg::from_index(place.index()).hw_enc() as u32
}

impl<I: MachineInst> Program<I> {
    pub fn allocate<'a>(
        &self,
        layout: &Layout,
        registers: &Registers,
        context: &'a mut Ctx,
    ) -> Result<&'a Output, Error> {
        let environment = MachineEnv {
            preferred_regs_by_class: registers.free,
            non_preferred_regs_by_class: registers.saved,
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        };
        let problem = Problem { program: self, layout, registers };
        regalloc2::run_with_ctx(&problem, &environment, &Default::default(), context)
            .map_err(|error| Error::Internal(format!("register allocation: {error}")))
    }
}

struct Problem<'a, I> {
    program: &'a Program<I>,
    layout: &'a Layout<'a>,
    registers: &'a Registers,
}

impl<I: MachineInst> Problem<'_, I> {
    fn role(&self, inst: Inst) -> Role {
        self.program.insts[inst.index()].role()
    }
}

impl<I: MachineInst> regalloc2::Function for Problem<'_, I> {
    fn num_insts(&self) -> usize {
        self.program.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.layout.nodes.len()
    }

    fn entry_block(&self) -> NodeId {
        NodeId::new(0)
    }

    fn block_insns(&self, node: NodeId) -> InstRange {
        let insts = &self.program.bodies[node.index()].insts;
        InstRange::new(Inst::new(insts.start), Inst::new(insts.end))
    }

    fn block_succs(&self, node: NodeId) -> &[NodeId] {
        &self.layout.nodes[node.index()].successors
    }

    fn block_preds(&self, node: NodeId) -> &[NodeId] {
        &self.layout.nodes[node.index()].predecessors
    }

    fn block_params(&self, node: NodeId) -> &[VReg] {
        &self.program.lists[self.program.bodies[node.index()].parameters.clone()]
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.role(inst) == Role::Exit
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.role(inst) == Role::Branch
    }

    fn branch_blockparams(&self, node: NodeId, _: Inst, _: usize) -> &[VReg] {
        &self.program.lists[self.program.bodies[node.index()].arguments.clone()]
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.program.operands[self.program.insts[inst.index()].operands()]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        if self.role(inst) == Role::Call { self.registers.call_clobbers } else { PRegSet::empty() }
    }

    fn is_block_cold(&self, node: NodeId) -> bool {
        self.layout.nodes[node.index()].cold
    }

    fn num_vregs(&self) -> usize {
        self.program.vreg_count
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == VECTOR { self.registers.spill_bytes / SLOT_BYTES } else { 1 }
    }
}
