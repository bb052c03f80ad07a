module github.com/diagpipe/diagpipe/contrib/diaggrpc

go 1.26.0

require (
	github.com/diagpipe/diagpipe v0.0.0-00010101000000-000000000000
	google.golang.org/grpc v1.85.0
)

require (
	golang.org/x/net v0.60.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/text v0.42.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20260817212433-ac3dfec99bb1 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

// A replace does not reach this module's users. The version required above is lower than
// any commit's, so the go command takes the one that they chose. v0.0.0 would be higher.
replace github.com/diagpipe/diagpipe => ../..
