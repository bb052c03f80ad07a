package gotrace

import "github.com/diagpipe/diagpipe/internal/event"

// Piece says which generation a record of [PieceSchema] belongs to, and where in it.
type Piece struct {
	Number       uint64
	From, To     int64
	Size, Offset uint64
}

// ReadPiece reads a piece without its data, and reports false for any other record.
func ReadPiece(r *event.Record) (Piece, bool) {
	if !r.IsBulk(PieceSchema) {
		return Piece{}, false
	}
	d := event.NewDecoder(r.Payload)
	p := Piece{
		Number: d.Uint(event.KindUint64), From: d.Int(event.KindInt64), To: d.Int(event.KindInt64),
		Size: d.Uint(event.KindUint64), Offset: d.Uint(event.KindUint64),
	}
	return p, !d.Short()
}
