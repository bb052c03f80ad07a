// Package nettrace stores recordings as NetTrace version 6, the format of .NET's
// EventPipe. [Write] turns any event.Reader into a file, and [NewReader] turns
// the file back into the same records. Both stream, in bounded memory.
//
// A file is a run of blocks. Event blocks hold rows, and each row points into
// tables that earlier blocks filled: metadata (the row's type), stacks, label
// lists and threads. A sequence point empties the tables, which is what bounds
// memory on both sides. There are three sorts of row:
//
//   - Records. What a record has beside its fields follows them as further
//     fields, so a schema has one metadata row for each combination in use, and
//     a plain event pays for none of them (metadata.go).
//   - Rows about the file: the function behind an address, changes to the
//     recording's description, and the checksum that ends each event block.
//   - Rows that exist for dotnet-trace and PerfView, which our reader passes
//     over (dotnet.go).
//
// Files outlive releases. A reader skips the blocks, rows, keys and trailing
// fields that it does not know, so adding any of those needs no new version.
// Anything else needs a new layoutVersion, and the old one must stay readable.
// docs/nettrace.md gives the layout byte by byte.
package nettrace
