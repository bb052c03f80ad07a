module github.com/diagpipe/diagpipe/contrib/diagzap

go 1.26.0

require (
	github.com/diagpipe/diagpipe v0.0.0-00010101000000-000000000000
	go.uber.org/zap v1.28.0
)

require (
	github.com/go-chi/chi/v5 v5.5.0 // indirect
	github.com/google/pprof v0.0.0-20261118010117-084b33a85f63 // indirect
	github.com/gorilla/websocket v1.5.3 // indirect
	go.uber.org/multierr v1.10.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/text v0.42.0 // indirect
)

// A replace does not reach this module's users. The version required above is lower than
// any commit's, so the go command takes the one that they chose. v0.0.0 would be higher.
replace github.com/diagpipe/diagpipe => ../..
