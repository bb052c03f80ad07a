package lockflow

const (
	rax, rcx, rdx, rbx, rsp, rsi, rdi, r11 = 0, 1, 2, 3, 4, 6, 7, 11
	// temporary is no real register. It holds the target of a call through memory.
	temporary = 16
)

// x86 is one instruction, taken apart.
type x86 struct {
	code []byte // what is left to read

	repeat, narrow, wide bool // the prefixes F2 or F3, 66, and REX.W
	rex                  byte
	vector               bool     // it has a VEX prefix,
	third                register // which names a third operand
	opcode               int      // with 0x100, 0x200 or 0x300 for the maps 0F, 0F38 and 0F3A

	reg, rm   register // rm is a base register if memory is set
	memory    bool
	offset    int64
	immediate int64
}

func decodeAMD64(list []instruction, code []byte, entry uintptr) []instruction {
	for pc, end := entry, entry+uintptr(len(code)); pc < end; {
		x := x86{code: code[pc-entry:]}
		if !x.read() {
			return nil
		}
		next := end - uintptr(len(x.code))
		in := x.meaning(next)
		in.pc, in.next = pc, next
		if in.op == opCallRegister && x.memory {
			list = append(list, instruction{pc: pc, next: next, op: opLoad, register: temporary, base: in.base, offset: in.offset})
			in.register = temporary
		}
		list, pc = append(list, in), next
	}
	return list
}

// take reads a signed number of n bytes, or 0 past the end.
func (x *x86) take(n int) (v int64) {
	n = min(n, len(x.code))
	for i, b := range x.code[:n] {
		v |= int64(b) << (8 * i)
	}
	x.code = x.code[n:]
	return v << (64 - 8*n) >> (64 - 8*n)
}

func (x *x86) next() byte { return byte(x.take(1)) }

// read reports false for an instruction that the compiler is not known to make.
func (x *x86) read() bool {
	b := x.next()
	for ; b == 0x66 || b == 0xf0 || b == 0xf2 || b == 0xf3 || b == 0x64 || b == 0x65 || b == 0x2e; b = x.next() {
		x.narrow, x.repeat = x.narrow || b == 0x66, x.repeat || b&0xfe == 0xf2
	}
	if b&0xf0 == 0x40 {
		x.rex, x.wide, b = b, b&8 != 0, x.next()
	}
	switch x.opcode = int(b); b {
	case 0x62: // AVX-512
		return false
	case 0x0f:
		if x.opcode = 0x100 | int(x.next()); x.opcode == 0x138 || x.opcode == 0x13a {
			x.opcode = 0x200 + x.opcode&2<<7 | int(x.next())
		}
	case 0xc4, 0xc5:
		first := x.next()
		last, table := first, 1
		if x.rex = ^first >> 5 & 4; b == 0xc4 {
			x.rex, table, last = ^first>>5, int(first&3), x.next()
		}
		x.vector, x.third, x.opcode = true, register(^last>>3&15), table<<8|int(x.next())
	}
	if x.hasOperands() {
		x.readOperands()
	}
	x.immediate = x.take(x.immediateSize())
	return true
}

func (x *x86) within(first, last int) bool { return first <= x.opcode && x.opcode <= last }

func (x *x86) hasOperands() bool {
	switch x.opcode {
	case 0x63, 0x69, 0x6b, 0xc0, 0xc1, 0xc6, 0xc7, 0xf6, 0xf7, 0xfe, 0xff:
		return true
	case 0x105, 0x10b, 0x131, 0x177, 0x1a2:
		return false
	}
	return x.opcode < 0x40 && x.opcode&7 < 4 || x.within(0x80, 0x8f) || x.within(0xd0, 0xdf) ||
		x.opcode >= 0x100 && !x.within(0x180, 0x18f) && !x.within(0x1c8, 0x1cf)
}

func (x *x86) readOperands() {
	b := x.next()
	mode, low := b>>6, b&7
	x.reg, x.rm, x.memory = register(b>>3&7|x.rex&4<<1), register(low|x.rex&1<<3), mode != 3
	size := [4]int{0, 1, 4, 0}[mode]
	switch {
	case mode == 0 && low == 5:
		x.rm, size = absolute, 4
	case x.memory && low == 4:
		sib := x.next()
		if x.rm = register(sib&7 | x.rex&1<<3); mode == 0 && sib&7 == 5 {
			x.rm, size = anywhere, 4
		} else if sib>>3&7|x.rex&2<<2 != rsp { // which stands for no index
			x.rm = anywhere
		}
	}
	x.offset = x.take(size)
}

func (x *x86) immediateSize() int {
	full := 4
	if x.narrow && !x.wide {
		full = 2
	}
	switch x.opcode {
	case 0x6a, 0x6b, 0x80, 0x83, 0xa8, 0xc0, 0xc1, 0xc6, 0xcd, 0xeb, 0x1a4, 0x1ac, 0x1ba, 0x1c2, 0x1c4, 0x1c5, 0x1c6:
		return 1
	case 0x68, 0x69, 0x81, 0xa9, 0xc7, 0xe8, 0xe9:
		return full
	}
	switch {
	case x.opcode < 0x40 && x.opcode&7 == 4, x.within(0x70, 0x7f), x.within(0xb0, 0xb7), x.within(0x170, 0x173), x.opcode >= 0x300,
		x.opcode == 0xf6 && x.reg&7 == 0:
		return 1
	case x.within(0xb8, 0xbf) && x.wide:
		return 8
	case x.opcode < 0x40 && x.opcode&7 == 5, x.within(0xb8, 0xbf), x.within(0x180, 0x18f), x.opcode == 0xf7 && x.reg&7 == 0:
		return full
	}
	return 0
}

func (x *x86) meaning(next uintptr) instruction {
	if x.memory && x.rm == absolute {
		x.offset += int64(next)
	}
	operand := func(op opcode) instruction {
		return instruction{op: op, register: x.reg, base: x.rm, offset: x.offset}
	}
	set := func(to, from register, offset int64) instruction {
		return instruction{op: opAdd, register: to, base: from, offset: offset}
	}
	switch op, group, target := x.opcode, x.reg&7, int64(next)+x.immediate; {
	case op == 0xe8:
		return instruction{op: opCall, offset: target}
	case op == 0xe9, op == 0xeb:
		return instruction{op: opJump, offset: target}
	case x.within(0x70, 0x7f), x.within(0x180, 0x18f):
		ways := [16]way{0x4: taken, 0x5: notTaken, 0xc: taken, 0xd: notTaken} // JEQ, JNE, JLT and JGE
		return instruction{op: opBranch, offset: target, onNothing: ways[op&15]}
	case op == 0xc3:
		return instruction{op: opReturn}
	case op == 0xcc, op == 0x10b:
		return instruction{op: opStop}
	case op == 0xff && group == 2:
		return instruction{op: opCallRegister, register: x.rm, base: x.rm, offset: x.offset}
	case op == 0xff && group == 4:
		return instruction{op: opJumpTable}
	case x.within(0xb8, 0xbf):
		return set(x.inOpcode(), number, x.immediate)
	case op == 0xc7 && !x.memory:
		return set(x.rm, number, x.immediate)
	case op == 0x31 && !x.memory && x.reg == x.rm:
		return set(x.rm, number, 0)
	case !x.wide:
	case op == 0x89 && x.memory:
		return operand(opStore)
	case op == 0x89:
		return set(x.rm, x.reg, 0)
	case op == 0x8b && x.memory:
		return operand(opLoad)
	case op == 0x8b, op == 0x8d:
		return operand(opAdd)
	case op == 0x05:
		return set(rax, rax, x.immediate)
	case (op == 0x81 || op == 0x83) && !x.memory && group == 0:
		return set(x.rm, x.rm, x.immediate)
	case (op == 0x81 || op == 0x83) && !x.memory && group == 5:
		return set(x.rm, x.rm, -x.immediate)
	}
	in := operand(opOther)
	in.computes = !x.movesOrCompares()
	reg, width, implied := x.writes()
	if in.spoils = implied; reg {
		in.spoils |= 1 << x.reg
	}
	if x.memory {
		in.width = width
	} else if width != 0 {
		in.spoils |= 1 << x.rm
	}
	return in
}

// movesOrCompares also counts the atomic instructions, of which locks are made.
func (x *x86) movesOrCompares() bool {
	switch x.opcode {
	case 0x80, 0x81, 0x83:
		return x.reg&7 == 7
	case 0xf6, 0xf7:
		return x.reg&7 == 0
	case 0x63, 0x90, 0xa8, 0xa9, 0xc6, 0xc7, 0x110, 0x111, 0x11f, 0x128, 0x129, 0x157, 0x1b0, 0x1b1, 0x1b6, 0x1b7, 0x1be, 0x1bf, 0x1c0, 0x1c1, 0x1d6:
		return true
	}
	return x.within(0x38, 0x3d) || x.within(0x84, 0x8b) || x.within(0x190, 0x19f)
}

// inOpcode returns the register that the opcode's low bits name.
func (x *x86) inOpcode() register { return register(byte(x.opcode&7) | x.rex&1<<3) }

// writes says whether the instruction changes its register operand, how many bytes of its other
// operand, and which registers besides. Vector registers do not count.
func (x *x86) writes() (reg bool, width uint8, implied uint32) {
	op, group, size := x.opcode, x.reg&7, uint8(4)
	if x.wide {
		size = 8
	} else if op < 0x100 && op&1 == 0 {
		size = 1
	}
	switch op {
	case 0x84, 0x85, 0xa8, 0xa9, 0x1a3:
		return false, 0, 0
	case 0x90:
		if x.rex&1 == 0 { // NOP
			return false, 0, 0
		}
	case 0x80, 0x81, 0x83:
		if group == 7 { // CMP
			size = 0
		}
		return false, size, 0
	case 0xf6, 0xf7:
		if group == 2 || group == 3 {
			return false, size, 0
		} else if group >= 4 { // multiplication and division
			implied = 1<<rax | 1<<rdx
		}
		return false, 0, implied
	case 0x88, 0x89, 0xc0, 0xc1, 0xc6, 0xc7, 0xd0, 0xd1, 0xd2, 0xd3, 0xfe, 0xff, 0x1a4, 0x1a5, 0x1ab, 0x1ac, 0x1ad, 0x1b3, 0x1ba, 0x1bb:
		return false, size, 0
	case 0x86, 0x87, 0x1c0, 0x1c1:
		return true, size, 0
	case 0x1b0, 0x1b1:
		return false, size, 1 << rax
	case 0x63, 0x69, 0x6b, 0x8a, 0x8b, 0x8d, 0x12c, 0x12d, 0x150, 0x1af, 0x1c5, 0x1d7:
		return true, 0, 0
	case 0x17e:
		if !x.repeat {
			return false, size, 0
		}
	case 0x111, 0x129, 0x17f, 0x1d6:
		if x.memory && (x.repeat && op == 0x111 || op == 0x1d6) {
			return false, 8, 0
		} else if x.memory {
			return false, 16, 0
		}
	case 0x98, 0x99:
		return false, 0, 1<<rax | 1<<rdx
	}
	switch {
	case x.within(0x38, 0x3d): // CMP
	case op < 0x40 && op&7 < 2, x.within(0x190, 0x19f):
		return false, size, 0
	case op < 0x40 && op&7 < 4, x.within(0x140, 0x14f), x.within(0x1b6, 0x1bf):
		return true, 0, 0
	case op < 0x40:
		return false, 0, 1 << rax
	case x.within(0x58, 0x5f), x.within(0xb0, 0xb7), x.within(0x1c8, 0x1cf):
		return false, 0, 1 << x.inOpcode()
	case x.within(0x90, 0x97):
		return false, 0, 1<<rax | 1<<x.inOpcode()
	case x.within(0xa4, 0xaf): // strings
		return false, 0, 1<<rcx | 1<<rsi | 1<<rdi
	case op >= 0x200 && x.vector: // the instructions on bits of GOAMD64=v3
		return true, 0, 1 << x.third
	case op >= 0x200:
		return true, size, 0
	}
	return false, 0, 0
}
