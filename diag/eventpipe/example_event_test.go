package eventpipe_test

import (
	"fmt"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

func ExampleNewEvent() {
	type Order struct {
		ID    int64
		SKU   string `diag:"sku"`
		Total float64
	}
	shop := eventpipe.NewProvider("Shop")
	placed := eventpipe.NewEvent[Order](shop, "OrderPlaced", eventpipe.Options{Keywords: 0x1})

	// This costs one atomic load until a session asks for the Shop provider.
	placed.Write(Order{ID: 7, SKU: "hat", Total: 19.5})
	fmt.Println(placed.Enabled())
	// Output: false
}
