//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// symbolTable reads the symbols of a 64-bit little-endian ELF file as a stream. Package
// debug/elf would hold them all in memory, and link a DWARF reader into every host.
type symbolTable struct {
	entry          uint64
	symbols, names *io.SectionReader
}

type symbol struct {
	Name        uint32
	Value, Size uint64
}

var errNoSymbols = errors.New("no symbol table")

func openSymbolTable(file io.ReaderAt) (*symbolTable, error) {
	var header struct {
		Magic           [6]byte
		_               [18]byte
		Entry, _, Table uint64
		_               [12]byte
		SectionCount, _ uint16
	}
	type section struct {
		_, Type            uint32
		_, _, Offset, Size uint64
		Link               uint32
		_                  [20]byte
	}
	read := func(offset uint64, into any) error {
		return binary.Read(io.NewSectionReader(file, int64(offset&(1<<62-1)), 64), binary.LittleEndian, into)
	}
	content := func(s section) *io.SectionReader {
		return io.NewSectionReader(file, int64(s.Offset&(1<<62-1)), int64(s.Size&(1<<40-1)))
	}
	if err := read(0, &header); err != nil || string(header.Magic[:]) != "\x7fELF\x02\x01" {
		return nil, errNoSymbols
	}
	for i := range uint64(header.SectionCount) {
		const symbolSection = 2 // SHT_SYMTAB
		var symbols, names section
		if err := read(header.Table+i*64, &symbols); err != nil {
			return nil, err
		}
		if symbols.Type == symbolSection {
			err := read(header.Table+uint64(symbols.Link)*64, &names)
			return &symbolTable{header.Entry, content(symbols), content(names)}, err
		}
	}
	return nil, errNoSymbols
}

func (t *symbolTable) each(visit func(symbol)) error {
	r := bufio.NewReaderSize(io.NewSectionReader(t.symbols, 0, t.symbols.Size()), 32<<10)
	var entry [24]byte
	for range t.symbols.Size() / int64(len(entry)) {
		if _, err := io.ReadFull(r, entry[:]); err != nil {
			return err
		}
		order := binary.LittleEndian
		visit(symbol{order.Uint32(entry[:]), order.Uint64(entry[8:]), order.Uint64(entry[16:])})
	}
	return nil
}

// name returns the name at an offset, cut if it is very long, or "" if there is none.
func (t *symbolTable) name(offset uint32) string {
	var buffer [256]byte
	n, _ := t.names.ReadAt(buffer[:], int64(offset)) // the last name is shorter than the buffer
	name, _, _ := bytes.Cut(buffer[:n], []byte{0})
	return string(name)
}
