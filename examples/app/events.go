package main

import "github.com/diagpipe/diagpipe/diag/eventpipe"

// Keywords let a session take a part of the provider: Shop:0x1 is orders alone.
const (
	keywordOrders  = 0x1
	keywordCatalog = 0x2
)

type order struct {
	ID       int64   `diag:"id"`
	SKU      string  `diag:"sku"`
	Quantity int     `diag:"quantity"`
	Total    float64 `diag:"total"`
}

type stockLevel struct {
	SKU  string `diag:"sku"`
	Left int    `diag:"left"`
}

type search struct {
	Words   string `diag:"words"`
	Results int    `diag:"results"`
}

var (
	provider = eventpipe.NewProvider("Shop")

	checkingOut = eventpipe.NewActivity[order](provider, "Checkout", eventpipe.Options{Keywords: keywordOrders})
	orderPlaced = eventpipe.NewEvent[order](provider, "OrderPlaced", eventpipe.Options{Keywords: keywordOrders})
	stockLow    = eventpipe.NewEvent[stockLevel](provider, "StockLow",
		eventpipe.Options{Level: eventpipe.Warning, Keywords: keywordOrders, Stack: true})
	searched = eventpipe.NewEvent[search](provider, "Searched",
		eventpipe.Options{Level: eventpipe.Verbose, Keywords: keywordCatalog})
)
