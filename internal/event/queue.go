package event

// Queue is a buffered channel that has items, and that some goroutine will come back to receive from.
// [WaitsProvider] writes one at each look, with the stack of that receive. The tags name the record's fields.
type Queue struct {
	// ID is the same at each look of one session.
	ID int `diag:"id"`
	// Name is as a [WaitObject]'s.
	Name     string `diag:"name"`
	Elem     string `diag:"elem"`
	Length   int    `diag:"length"`
	Capacity int    `diag:"capacity"`
	// Taken is how many items have left it since the look before. Whole multiples of Capacity go unseen.
	Taken     int `diag:"taken"`
	Consumers int `diag:"consumers"`
	// Blocked says that goroutines wait to send on it.
	Blocked bool `diag:"blocked"`
}

// ReadQueue reports false for a record that is not a [Queue].
func ReadQueue(r *Record) (Queue, bool) {
	if r.Schema.Provider != WaitsProvider || r.Schema.Name != "Queue" {
		return Queue{}, false
	}
	v := fieldValues(r.Values())
	return Queue{
		ID: v.number("id"), Name: v.text("name"), Elem: v.text("elem"), Length: v.number("length"), Capacity: v.number("capacity"),
		Taken: v.number("taken"), Consumers: v.number("consumers"), Blocked: v["blocked"] == true,
	}, true
}
