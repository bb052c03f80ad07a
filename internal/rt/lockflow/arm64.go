package lockflow

import (
	"encoding/binary"
	"math/bits"
)

// a64 is one instruction.
type a64 uint32

func (w a64) field(low, count int) int64 { return int64(w >> low & (1<<count - 1)) }

func (w a64) signed(low, count int) int64 { return w.field(low, count) << (64 - count) >> (64 - count) }

func (w a64) register(low int) register { return register(w.field(low, 5)) }

// zeroRegister is what 31 means where it does not mean the stack pointer.
const zeroRegister = 31

func decodeARM64(list []instruction, code []byte, entry uintptr) []instruction {
	for at := 0; at+4 <= len(code); at += 4 {
		w, pc, first := a64(binary.LittleEndian.Uint32(code[at:])), entry+uintptr(at), len(list)
		if w&0x0a000000 == 0x08000000 {
			list = w.appendTransfer(list)
		} else {
			list = append(list, w.meaning(int64(pc)))
		}
		for i := first; i < len(list); i++ {
			list[i].pc, list[i].next = pc, pc+4
		}
	}
	return list
}

func (w a64) meaning(pc int64) instruction {
	set := func(from register, offset int64) instruction {
		return instruction{op: opAdd, register: w.register(0), base: from, offset: offset}
	}
	switch {
	case w&0xfc000000 == 0x14000000:
		return instruction{op: opJump, offset: pc + 4*w.signed(0, 26)}
	case w&0xfc000000 == 0x94000000:
		return instruction{op: opCall, offset: pc + 4*w.signed(0, 26)}
	case w&0xff000010 == 0x54000000: // B.cond
		return instruction{op: opBranch, offset: pc + 4*w.signed(5, 19)}
	case w&0x7e000000 == 0x34000000: // CBZ and CBNZ
		return instruction{op: opBranch, offset: pc + 4*w.signed(5, 19), onNothing: taken + way(w.field(24, 1))}
	case w&0x7e000000 == 0x36000000: // TBZ and TBNZ, of a boolean or of the sign
		return instruction{op: opBranch, offset: pc + 4*w.signed(5, 14), onNothing: taken + way(w.field(24, 1)^w.field(31, 1))}
	case w&0xfffffc1f == 0xd61f0000:
		return instruction{op: opJumpTable}
	case w&0xfffffc1f == 0xd63f0000:
		return instruction{op: opCallRegister, register: w.register(5)}
	case w&0xfffffc1f == 0xd65f0000:
		return instruction{op: opReturn}
	case w == 0, w&0xffe0001f == 0xd4200000:
		return instruction{op: opStop}
	case w&0x9f000000 == 0x90000000: // ADRP
		return set(absolute, pc&^0xfff+(w.signed(5, 19)<<2|w.field(29, 2))<<12)
	case w&0xff800000 == 0x91000000: // ADD
		return set(w.register(5), w.field(10, 12)<<(12*w.field(22, 1)))
	case w&0xff800000 == 0xd1000000: // SUB
		return set(w.register(5), -w.field(10, 12)<<(12*w.field(22, 1)))
	case w&0x7fffffe0 == 0x2a1f03e0: // MOV of the zero register
		return set(number, 0)
	case w&0xffe0ffe0 == 0xaa0003e0: // MOV
		return set(w.register(16), 0)
	case w&0x7fe00000 == 0x52800000: // MOVZ
		return set(number, w.field(5, 16))
	case w&0xffe00000 == 0x92800000: // MOVN
		return set(number, ^w.field(5, 16))
	case w&0xffc003e0 == 0xb24003e0: // ORR of the zero register and a run of ones
		return set(number, int64(bits.RotateLeft64(2<<w.field(10, 6)-1, -int(w.field(16, 6)))))
	}
	return instruction{spoils: 1 << w.register(0), computes: w.register(0) != zeroRegister} // as in CMP and NOP
}

// appendTransfer appends a load or a store.
func (w a64) appendTransfer(list []instruction) []instruction {
	base, vector, loads := w.register(5), w.field(26, 1) == 1, w.field(22, 1) == 1
	moved := []register{w.register(0)}
	var width, offset, indexing int64 // indexing is 1 if the base moves afterwards, and 3 if before
	switch {
	case w&0x3a000000 == 0x28000000: // a pair
		if width = 4 << w.field(31, 1); vector {
			width = 4 << w.field(30, 2)
		}
		moved, offset, indexing = append(moved, w.register(10)), width*w.signed(15, 7), w.field(23, 2)
	case w&0x3a000000 == 0x38000000 && (w.field(24, 1) == 1 || w.field(21, 1) == 0 || w.field(10, 2) == 2):
		if width = 1 << w.field(30, 2); w.field(23, 1) == 1 && vector {
			width = 16
		} else if w.field(23, 1) == 1 { // it extends the sign
			loads = true
		}
		switch {
		case w.field(24, 1) == 1:
			offset = width * w.field(10, 12)
		case w.field(21, 1) == 1: // the offset is in a register
			base = anywhere
		default:
			offset, indexing = w.signed(12, 9), w.field(10, 2)
		}
	case w&0x3f000000 == 0x08000000: // exclusive, ordered, or compare and swap
		return append(list, instruction{base: base, spoils: 1<<w.register(0) | 1<<w.register(16)})
	default:
		return append(list, instruction{spoils: 1 << w.register(0)})
	}

	first, at := len(list), offset
	if indexing == 1 {
		at = 0
	}
	for i, r := range moved {
		in := instruction{register: r, base: base, offset: at + int64(i)*width}
		switch isWord := width == 8 && !vector && r != zeroRegister; {
		case isWord && loads:
			in.op = opLoad
		case isWord:
			in.op = opStore
		case !loads:
			in.width = uint8(width)
		case !vector:
			in.spoils = 1 << r
		}
		list = append(list, in)
	}
	if loads && len(moved) == 2 && moved[0] == base { // the second load needs the base as it was
		list[first], list[first+1] = list[first+1], list[first]
	}
	if indexing&1 == 1 {
		list = append(list, instruction{op: opAdd, register: base, base: base, offset: offset})
	}
	return list
}
