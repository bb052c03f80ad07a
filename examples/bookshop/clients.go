package main

import (
	"context"
	"database/sql"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx" of database/sql
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"example.com/bookshop/store"
	"github.com/diagpipe/diagpipe/contrib/diaggrpc"
	"github.com/diagpipe/diagpipe/contrib/diagotel"
	"github.com/diagpipe/diagpipe/contrib/diagpgx"
	"github.com/diagpipe/diagpipe/contrib/diagredis"
	"github.com/diagpipe/diagpipe/contrib/diagzap"
	"github.com/diagpipe/diagpipe/diag/diagsql"
)

// libraries sets up each library as a service would. Where integrated is true,
// it adds the library's integration, which takes one line.
type libraries struct{ integrated bool }

func (l libraries) openStore(ctx context.Context, url string) (*store.Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	if l.integrated {
		config.ConnConfig.Tracer = diagpgx.Tracer()
	}
	return store.Open(ctx, config)
}

func (l libraries) openSQL(url string) (*sql.DB, error) {
	if l.integrated {
		return diagsql.Open("pgx", url)
	}
	return sql.Open("pgx", url)
}

func (l libraries) openRedis(url string) (*redis.Client, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	client := redis.NewClient(options)
	if l.integrated {
		client.AddHook(diagredis.Hook())
	}
	return client, nil
}

func (l libraries) dialGRPC(addr string) (*grpc.ClientConn, error) {
	options := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	if l.integrated {
		options = append(options, grpc.WithStatsHandler(diaggrpc.ClientHandler(diaggrpc.SendTraceparent())))
	}
	return grpc.NewClient(addr, options...)
}

func (l libraries) newGRPCServer() *grpc.Server {
	if l.integrated {
		return grpc.NewServer(grpc.StatsHandler(diaggrpc.ServerHandler()))
	}
	return grpc.NewServer()
}

func (l libraries) newHTTPClient() *http.Client {
	return &http.Client{Transport: otelhttp.NewTransport(&http.Transport{MaxIdleConnsPerHost: 16})}
}

// setUpTracing gives requests trace ids, and samples none of them.
func (l libraries) setUpTracing() {
	var provider trace.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
	if l.integrated {
		provider = diagotel.TracerProvider(provider)
	}
	otel.SetTracerProvider(provider)
	otel.SetTextMapPropagator(propagation.TraceContext{})
}

// newLogger returns a logger that prints only errors.
func (l libraries) newLogger() (*zap.Logger, error) {
	config := zap.NewProductionConfig()
	config.Level.SetLevel(zap.ErrorLevel)
	if l.integrated {
		return config.Build(zap.WrapCore(diagzap.Core))
	}
	return config.Build()
}
