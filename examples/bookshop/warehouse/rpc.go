package warehouse

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// This file is what protoc would write for the service below. Every message is a
// well-known type, so the example builds with Go alone.
//
//	service Warehouse {
//	  rpc Count(Int64Value) returns (Int64Value);
//	  rpc Quote(Int64Value) returns (Int64Value);
//	  rpc Arrivals(Int64Value) returns (stream Int64Value);
//	}

type number = wrapperspb.Int64Value

const serviceName = "bookshop.Warehouse"

var service = grpc.ServiceDesc{
	ServiceName: serviceName,
	HandlerType: (*any)(nil),
	Methods:     []grpc.MethodDesc{unary("Count", (*Server).Count), unary("Quote", (*Server).Quote)},
	Streams: []grpc.StreamDesc{{StreamName: "Arrivals", ServerStreams: true, Handler: func(s any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(new(number)); err != nil {
			return err
		}
		return s.(*Server).Arrivals(stream)
	}}},
}

func unary(name string, method func(*Server, context.Context, int64) int64) grpc.MethodDesc {
	return grpc.MethodDesc{MethodName: name, Handler: func(s any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var book number
		if err := decode(&book); err != nil {
			return nil, err
		}
		return wrapperspb.Int64(method(s.(*Server), ctx, book.Value)), nil
	}}
}

// Client calls the warehouse over gRPC.
type Client struct{ Conn *grpc.ClientConn }

// Count calls [Server.Count].
func (c Client) Count(ctx context.Context, book int) (int, error) {
	return c.invoke(ctx, "/"+serviceName+"/Count", book)
}

// Quote calls [Server.Quote].
func (c Client) Quote(ctx context.Context, book int) (int, error) {
	return c.invoke(ctx, "/"+serviceName+"/Quote", book)
}

func (c Client) invoke(ctx context.Context, method string, book int) (int, error) {
	var reply number
	err := c.Conn.Invoke(ctx, method, wrapperspb.Int64(int64(book)), &reply)
	return int(reply.Value), err
}

// Arrivals calls arrived for each book that [Server.Arrivals] sends, until the stream ends.
func (c Client) Arrivals(ctx context.Context, arrived func(book int)) error {
	stream, err := c.Conn.NewStream(ctx, &service.Streams[0], "/"+serviceName+"/Arrivals")
	if err == nil {
		err = stream.SendMsg(new(number))
	}
	for err == nil {
		var book number
		if err = stream.RecvMsg(&book); err == nil {
			arrived(int(book.Value))
		}
	}
	return err
}
