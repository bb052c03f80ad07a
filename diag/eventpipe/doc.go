// Package eventpipe lets a program or a library declare typed events, which cost
// one atomic load until a trace session asks for them. It imports no HTTP and
// no third-party module; package diag serves what is written here.
//
//	type Order struct {
//		ID  int64
//		SKU string `diag:"sku"`
//	}
//
//	var (
//		shop   = eventpipe.NewProvider("Shop")
//		placed = eventpipe.NewEvent[Order](shop, "OrderPlaced", eventpipe.Options{})
//	)
//
//	placed.Write(Order{ID: 7, SKU: "hat"})
//
// Writing never waits for a reader and never fails. When a session's buffer is
// full the event is dropped, and that session's stream says how many were.
//
// # Fields
//
// An event's fields are its struct's exported fields, and any other with a diag
// tag. They may be bools, integers, floats, strings, []byte, [time.Time],
// [time.Duration], error, named types of those, slices of them and nested
// structs. The fields of an embedded struct count as the outer struct's. A field
// is named by its diag tag, else by its Go name, and `diag:"-"` omits it. A type
// that is not a struct gives one field, "value".
//
// A declaration never stops the program. A field of any other type is left out,
// and the server's /providers route says so. An event's fields take at most
// 16,000 bytes; longer ones lose their tails, and the event is marked as cut.
//
// # Functions that take internal types
//
// These join diagpipe's packages to each other. Other programs cannot call them.
package eventpipe
