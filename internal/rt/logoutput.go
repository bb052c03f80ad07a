package rt

import (
	"io"
	"log"
	"reflect"
	"sync"
)

// ReplaceLogOutput gives the log package the output that replace returns for its present one, unless
// that is nil. It holds the logger's own lock, so it cannot undo a log.SetOutput that comes meanwhile.
// replace must not log, nor replace or return io.Discard.
func ReplaceLogOutput(replace func(present io.Writer) io.Writer) {
	mu, out := logField[sync.Mutex]("outMu"), logField[io.Writer]("out")
	if mu == nil || out == nil { // in a Go that is not known yet
		if next := replace(log.Writer()); next != nil {
			log.SetOutput(next)
		}
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if next := replace(*out); next != nil {
		*out = next
	}
}

// logField returns a field of the standard logger, or nil if it has none of that name and type.
func logField[T any](name string) *T {
	f := reflect.ValueOf(log.Default()).Elem().FieldByName(name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(f.Addr().UnsafePointer())
}
