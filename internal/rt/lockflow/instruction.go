package lockflow

// register numbers a general register as the processor does.
type register int8

const (
	registers = 32
	// These stand in for a base register.
	anywhere register = -1 // an address that is not followed, such as one with an index
	absolute register = -2 // the offset is an address
	number   register = -3 // the offset is a plain number
)

type opcode uint8

const (
	opOther        opcode = iota // spoils some registers, and width bytes at base+offset
	opAdd                        // register = base + offset
	opLoad                       // register = the word at base+offset
	opStore                      // the word at base+offset = register
	opCall                       // to the address in offset, as for opJump and opBranch
	opCallRegister               // to the address in register
	opJump
	opBranch
	opJumpTable
	opReturn
	opStop // nothing follows
)

// instruction is as much of one as matters here. A machine instruction may make several.
type instruction struct {
	pc, next       uintptr
	offset         int64
	spoils         uint32 // a bit for each register
	op             opcode
	register, base register
	width          uint8
	computes       bool // it does arithmetic, and does not just move or compare
	// onNothing is the way that a branch goes, if what it tests is the result of a poll that found nothing: false, nil or -1.
	onNothing way
}

type way uint8

const (
	eitherWay way = iota
	taken
	notTaken
)

func (in *instruction) target() uintptr { return uintptr(in.offset) }

// machine describes a processor, and how Go calls functions on it.
type machine struct {
	// decode appends to list, or returns nil for code that it cannot follow.
	decode      func(list []instruction, code []byte, entry uintptr) []instruction
	sp, closure register
	arguments   [5]register
	// scratch is what a write barrier spoils. It keeps the other registers.
	scratch uint32
	// selectBlocks has selectgo's argument that says that there is no default.
	selectBlocks register
}

var machines = map[string]*machine{
	"amd64": {decodeAMD64, rsp, rdx, [...]register{rax, rbx, rcx, rdi, rsi}, 1 << r11, 8},
	"arm64": {decodeARM64, 31, 26, [...]register{0, 1, 2, 3, 4}, 1<<16 | 1<<17 | 1<<25 | 1<<27, 5},
}
