package pprofcompat

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// ReadAddresses reads pprof's question for the functions at some addresses, which come
// joined by plus signs. It keeps those that are in a function, as pprof expects.
func ReadAddresses(question io.Reader, account *memory.Account) (known []uintptr, err error) {
	const entrySize = 3 * 8 // with the list's spare room, and its copy as it grows
	meter := memory.Meter{Account: account}
	words := bufio.NewReader(question)
	for {
		word, err := words.ReadSlice('+')
		pc, notNumber := strconv.ParseUint(strings.TrimSpace(strings.TrimSuffix(string(word), "+")), 0, strconv.IntSize)
		if notNumber == nil && runtime.FuncForPC(uintptr(pc)) != nil {
			if meter.Used += entrySize; !meter.Within(math.MaxInt) {
				return nil, fault.Limit.Errorf("there is no memory to spare for more than %d addresses; ask in several requests", len(known))
			}
			known = append(known, uintptr(pc))
		}
		if errors.Is(err, io.EOF) {
			return known, nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
	}
}

// WriteSymbols answers that question.
func WriteSymbols(w io.Writer, addresses []uintptr) error {
	out := bufio.NewWriter(w)
	_, err := out.WriteString("num_symbols: 1\n") // to pprof, any count but 0 means that we have symbols
	for i := 0; i < len(addresses) && err == nil; i++ {
		_, err = fmt.Fprintf(out, "%#x %s\n", addresses[i], runtime.FuncForPC(addresses[i]).Name())
	}
	return out.Flush()
}
