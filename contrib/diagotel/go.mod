module github.com/diagpipe/diagpipe/contrib/diagotel

go 1.26.0

require (
	github.com/diagpipe/diagpipe v0.0.0-00010101000000-000000000000
	go.opentelemetry.io/otel v1.48.0
	go.opentelemetry.io/otel/trace v1.48.0
)

require (
	github.com/go-logr/logr v1.4.4 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/google/uuid v1.6.0 // indirect
	go.opentelemetry.io/auto/sdk v1.2.2 // indirect
	go.opentelemetry.io/otel/log v1.48.0 // indirect
	go.opentelemetry.io/otel/metric v1.48.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	go.opentelemetry.io/otel/sdk v1.48.0
)

// A replace does not reach this module's users. The version required above is lower than
// any commit's, so the go command takes the one that they chose. v0.0.0 would be higher.
replace github.com/diagpipe/diagpipe => ../..
