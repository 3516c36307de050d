package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// nobody is the user that PostgreSQL runs as under root, which it refuses to be.
const nobody = 65534

// Postgres is a real PostgreSQL on loopback, with its files in a folder of its own.
type Postgres struct {
	bin, dir, address string
	durable           bool
	process           *exec.Cmd
	databases         atomic.Int64
}

// StartPostgres starts Debian's PostgreSQL, or else the one on PATH. Unless it is durable, it never waits for the
// disk, and so survives its own crash but not the machine's.
func StartPostgres(ctx context.Context, durable bool) (*Postgres, error) {
	bin, err := findPostgres()
	if err != nil {
		return nil, err
	}
	addresses, err := FreeAddresses(ctx, 1)
	if err != nil {
		return nil, err
	}
	p := &Postgres{bin: bin, address: addresses[0], durable: durable}
	if p.dir, err = os.MkdirTemp("", "reckon-postgres-"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		err = os.Chown(p.dir, nobody, nobody)
	}
	if err == nil {
		err = run(p.command(ctx, "initdb", "--no-sync", "--auth=trust", "--username=lab", "--encoding=UTF8", "data"))
	}
	if err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func findPostgres() (string, error) {
	// The pattern is well formed.
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(installed) > 0 {
		return filepath.Dir(installed[len(installed)-1]), nil
	}
	program, err := exec.LookPath("postgres")
	if err != nil {
		return "", fmt.Errorf("%w: install Debian's postgresql: %w", ErrMissing, err)
	}
	return filepath.Dir(program), nil
}

func (p *Postgres) command(ctx context.Context, program string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(p.bin, program), arguments...)
	command.Dir, command.Env = p.dir, []string{"LC_ALL=C"}
	command.SysProcAttr = KillWithParent()
	if os.Geteuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return command
}

// Start starts the server, also after Crash, and returns once it answers.
func (p *Postgres) Start(ctx context.Context) error {
	host, port, err := net.SplitHostPort(p.address)
	if err != nil {
		return err
	}
	p.process = p.command(ctx, "postgres", "-D", "data", "-h", host, "-p", port, "-k", "",
		"-c", fmt.Sprint("fsync=", p.durable), "-c", "max_connections=200")
	if err := p.process.Start(); err != nil {
		return err
	}
	return Until(ctx, startLimit, func() error { return Exec(ctx, p.url("postgres"), "SELECT") })
}

// Crash ends the server with no shutdown, so that its next start has to recover. It may be called twice.
func (p *Postgres) Crash() {
	if p.process != nil && p.process.Process != nil {
		// Both fail only if it has ended already.
		_ = p.process.Process.Signal(syscall.SIGQUIT)
		_ = p.process.Wait()
	}
}

// Close ends the server and deletes its files.
func (p *Postgres) Close() {
	p.Crash()
	_ = os.RemoveAll(p.dir)
}

func (p *Postgres) url(database string) string {
	return fmt.Sprintf("postgres://lab@%s/%s?sslmode=disable", p.address, database)
}

// NewDatabase creates an empty database, and returns its address.
func (p *Postgres) NewDatabase(ctx context.Context) (string, error) {
	name := fmt.Sprint("hub", p.databases.Add(1))
	return p.url(name), Exec(ctx, p.url("postgres"), "CREATE DATABASE "+name)
}

// Dump backs up a database with pg_dump.
func (p *Postgres) Dump(ctx context.Context, url string) ([]byte, error) {
	var dump, complaints bytes.Buffer
	command := p.command(ctx, "pg_dump", "--format=custom", url)
	command.Stdout, command.Stderr = &dump, &complaints
	if err := command.Run(); err != nil {
		return nil, fmt.Errorf("pg_dump: %w: %s", err, &complaints)
	}
	return dump.Bytes(), nil
}

// Restore puts a backup into a new database, and returns its address.
func (p *Postgres) Restore(ctx context.Context, dump []byte) (string, error) {
	url, err := p.NewDatabase(ctx)
	if err != nil {
		return "", err
	}
	command := p.command(ctx, "pg_restore", "--exit-on-error", "--dbname", url)
	command.Stdin = bytes.NewReader(dump)
	return url, run(command)
}

// Exec runs statements in the database at an address.
func Exec(ctx context.Context, url, statements string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statements)
	return errors.Join(err, conn.Close(ctx))
}
