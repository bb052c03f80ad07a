package eventpipe_test

import (
	"context"
	"testing"
)

func BenchmarkCheckoutWhileNobodyListens(b *testing.B) {
	var below func(frames int)
	below = func(frames int) {
		if frames > 0 {
			below(frames - 1)
			return
		}
		for b.Loop() {
			checkout := queries.Checkout(context.Background(), "database/sql", "PostgreSQL")
			checkout.End()
		}
	}
	b.ReportAllocs()
	below(20)
}
