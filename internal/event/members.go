package event

// MembersSchema is that of the events which list, some at a time, the goroutines at their stack. Only a dump has them.
var MembersSchema = &Schema{Provider: "go.goroutines", Name: "Members", Level: Informational, Fields: []Field{
	{"ids", Type{Kind: KindSlice, Elem: &Type{Kind: KindUint64}}},
}}

// Members returns the goroutines that a record lists, and nil for a record of another type.
func (r *Record) Members() []uint64 {
	if r.Schema.Name != MembersSchema.Name || r.Schema.Provider != MembersSchema.Provider {
		return nil
	}
	return listOf[uint64](r.Values()["ids"])
}
