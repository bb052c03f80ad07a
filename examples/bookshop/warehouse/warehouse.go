// Package warehouse is the service that the bookshop calls, over gRPC and HTTP.
package warehouse

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"example.com/bookshop/incident"
)

// Server is the warehouse. Its zero value is ready.
type Server struct {
	mu      sync.Mutex
	counted int64
}

// Register adds the warehouse's methods and routes.
func (s *Server) Register(rpc *grpc.Server, mux *http.ServeMux) {
	rpc.RegisterService(&service, s)
	mux.HandleFunc("GET /delivery/{id}", s.delivery)
}

// Count returns how many copies of a book are on the shelves.
func (s *Server) Count(_ context.Context, book int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if incident.GRPCHandler.Strikes() {
		s.recountShelves()
	}
	return book%7 + s.counted
}

func (s *Server) recountShelves() {
	time.Sleep(400 * time.Millisecond)
	s.counted++
}

// Quote returns the cost of shipping a book, in cents.
func (s *Server) Quote(_ context.Context, book int64) int64 {
	if incident.GRPCDependency.Strikes() {
		askCarrier()
	}
	return 300 + book%100
}

func askCarrier() { time.Sleep(400 * time.Millisecond) }

// Arrivals sends a book five times a second, for three seconds.
func (s *Server) Arrivals(stream grpc.ServerStream) error {
	for book := range int64(15) {
		select {
		case <-stream.Context().Done():
			return stream.Context().Err()
		case <-time.After(200 * time.Millisecond):
		}
		if err := stream.SendMsg(wrapperspb.Int64(book)); err != nil {
			return err
		}
	}
	return nil
}

// delivery answers with the days that a delivery takes.
func (s *Server) delivery(w http.ResponseWriter, _ *http.Request) {
	if incident.HTTPDependency.Strikes() {
		planRoute()
	}
	_, _ = fmt.Fprintln(w, 2)
}

func planRoute() { time.Sleep(400 * time.Millisecond) }
