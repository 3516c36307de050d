package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/cmd/reckon/internal/web"
	"github.com/reckon-cd/reckon/engine"
	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

func hubCommand() *cli.Command {
	return &cli.Command{
		Name:  "hub",
		Usage: "collect the histories of many sites in PostgreSQL, and ask about them",
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name:    "database",
				Usage:   "the `URL` of the hub's PostgreSQL database",
				Sources: cli.EnvVars("RECKON_HUB_DATABASE"),
			},
		},
		Commands: append(hubQuestionCommands(),
			hubWaitCommand(),
			hubServeCommand(),
			hubTokenCommand(),
			hubSettingsCommand(),
			&cli.Command{
				Name:      "import",
				ArgsUsage: "FILE...",
				Usage:     "store files from 'reckon export'",
				Action:    withHub(importExports),
			},
		),
	}
}

func (c *call) hubAddress() (string, error) {
	if c.String("database") == "" {
		const remedy = "give --database or set RECKON_HUB_DATABASE, like postgres://user:password@host/reckon"
		return "", errors.New("the hub's database is not named; " + remedy)
	}
	return c.String("database"), nil
}

// withHub adapts a command that works on the hub's database.
func withHub(body func(context.Context, *call, *hubstore.DB) error) cli.ActionFunc {
	return action(func(ctx context.Context, c *call) error {
		address, err := c.hubAddress()
		if err != nil {
			return err
		}
		db, err := hubstore.Open(ctx, address)
		if hubstore.Unreachable(err) {
			return fmt.Errorf("%w\ncheck --database, and that PostgreSQL is running", err)
		}
		if err != nil {
			return err
		}
		defer db.Close()

		// Ages count back from the hub's clock, whatever this machine's says.
		now, err := db.Now(ctx)
		if err != nil {
			return err
		}
		c.out.Now = now.Local()
		err = body(ctx, c, db)
		if hubstore.Denied(err) {
			return fmt.Errorf("%w; connect as the database's owner, or to read, give the role all three grants "+
				"under \"SQL and Grafana\" in the manual's page on the hub", err)
		}
		return err
	})
}

func hubServeCommand() *cli.Command {
	return &cli.Command{
		Name:   "serve",
		Usage:  "take the sites' reports, and serve the fleet's web pages",
		Action: action(serveHub),
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name:     "listen",
				Usage:    "the `ADDR` to serve on, such as :8443",
				Sources:  cli.EnvVars("RECKON_HUB_LISTEN"),
				Required: true,
			},
			&cli.StringFlag{
				Name:    "tls-cert",
				Usage:   "the certificate's `FILE`, in PEM form",
				Sources: cli.EnvVars("RECKON_HUB_TLS_CERT"),
			},
			&cli.StringFlag{
				Name:    "tls-key",
				Usage:   "the `FILE` of its key",
				Sources: cli.EnvVars("RECKON_HUB_TLS_KEY"),
			},
			&cli.BoolFlag{
				Name:    "plain-http",
				Usage:   "serve without TLS on any address, as behind a load balancer that ends it",
				Sources: cli.EnvVars("RECKON_HUB_PLAIN_HTTP"),
			},
			hostFlag("RECKON_HUB_HOST"),
			logLevelFlag(),
		},
	}
}

func serveHub(ctx context.Context, c *call) error {
	address, addressErr := c.hubAddress()
	level, levelErr := c.logLevel()
	if err := errors.Join(addressErr, levelErr); err != nil {
		return err
	}
	server := &engine.HubServer{
		Listen: c.String("listen"), Database: address,
		CertFile: c.String("tls-cert"), KeyFile: c.String("tls-key"), PlainHTTP: c.Bool("plain-http"),
		Version: c.options.Version, Log: newLogger(os.Stderr, level),
	}
	server.Pages = func(db *hubstore.DB) http.Handler {
		return web.FleetHandler(db, web.Access{ //nolint:gosec // Its hint speaks of a token, and holds none.
			Accepts: func(ctx context.Context, token string) (bool, error) {
				return engine.MayReadHub(ctx, db, token)
			},
			TokenHint:     "An operator of the hub makes one with 'reckon hub token create --read'.",
			Hosts:         c.StringSlice("host"),
			CertifiesHost: server.CertifiesHost,
		}, server.Log)
	}
	return server.Run(ctx)
}

func hubTokenCommand() *cli.Command {
	return &cli.Command{
		Name:  "token",
		Usage: "create, list or revoke tokens",
		Commands: []*cli.Command{
			{
				Name:   "create",
				Usage:  "print a new token that enrols sites",
				Action: withHub(createToken),
				Flags: []cli.Flag{
					&cli.BoolFlag{Name: "read", Usage: "make one that only reads, for the pages and for Prometheus"},
					&cli.StringFlag{Name: "note", Usage: "some `TEXT` that says what it is for"},
				},
			},
			{Name: "list", Usage: "list the tokens' ids", Action: withHub(listTokens)},
			{
				Name:      "revoke",
				ArgsUsage: "ID",
				Usage:     "end the use of a token; the sites that it has enrolled go on reporting",
				Action:    withHub(revokeToken),
			},
		},
	}
}

func createToken(ctx context.Context, c *call, db *hubstore.DB) error {
	use := model.EnrolToken
	if c.Bool("read") {
		use = model.ReadToken
	}
	token, id, err := engine.CreateToken(ctx, db, use, c.String("note"))
	if err != nil {
		return err
	}
	c.out.Line("%s", token)
	c.note("Its id is %s. The hub keeps only a hash, and cannot show the token again.", id)
	return nil
}

func listTokens(ctx context.Context, c *call, db *hubstore.DB) error {
	tokens, err := db.Tokens(ctx)
	if err != nil {
		return err
	}
	c.out.Tokens(tokens)
	return nil
}

func revokeToken(ctx context.Context, c *call, db *hubstore.DB) error {
	id := engine.TokenID(c.Args().First())
	err := db.RevokeToken(ctx, id)
	if errors.Is(err, hubstore.ErrNotFound) {
		return fmt.Errorf("no token has the id %.12q; 'reckon hub token list' shows them", id)
	}
	if err != nil {
		return err
	}
	c.out.Line("Revoked the token %s.", id)
	return nil
}

func hubSettingsCommand() *cli.Command {
	return &cli.Command{
		Name:   "settings",
		Usage:  "show or change when a site is stale, and how long history is kept",
		Action: withHub(hubSettings),
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "missed-reports", Usage: "a site is stale after missing `N` reports", HideDefault: true},
			&cli.StringFlag{Name: "file-stale-after", Usage: "one that reports by file after this `DURATION`, like 7d"},
			&cli.StringFlag{Name: "keep", Usage: "keep a record for this `DURATION` after it has ended, like 400d"},
		},
	}
}

func hubSettings(ctx context.Context, c *call, db *hubstore.DB) error {
	change := model.HubSettings{MissedReports: c.Int("missed-reports")}
	if c.IsSet("missed-reports") && (change.MissedReports < 1 || change.MissedReports > engine.MaxMissedReports) {
		return fmt.Errorf("--missed-reports: write a number from 1 to %d", engine.MaxMissedReports)
	}
	var staleErr, keepErr error
	change.FileStaleSeconds, staleErr = c.seconds("file-stale-after")
	change.KeepSeconds, keepErr = c.seconds("keep")
	if err := errors.Join(staleErr, keepErr); err != nil {
		return err
	}
	if change != (model.HubSettings{}) {
		if err := db.ChangeSettings(ctx, change); err != nil {
			return err
		}
	}

	settings, err := db.Settings(ctx)
	if err != nil {
		return err
	}
	c.out.HubSettings(settings)
	return nil
}

// seconds reads a flag that takes a length of time, in days too. It is zero when the flag is not given.
func (c *call) seconds(flag string) (int64, error) {
	if !c.IsSet(flag) {
		return 0, nil
	}
	length, err := engine.ParseDuration(c.String(flag))
	if err != nil {
		return 0, fmt.Errorf("--%s: %w", flag, err)
	}
	if length < time.Second {
		return 0, fmt.Errorf("--%s: %s leaves no time; write one such as 7d", flag, length)
	}
	return int64(length.Seconds()), nil
}

// importExports goes on after a file that fails, since one stick may hold the files of many sites.
func importExports(ctx context.Context, c *call, db *hubstore.DB) error {
	settings, err := db.Settings(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, file := range c.Args().Slice() {
		summary, err := engine.ImportExport(ctx, db, file)
		switch {
		case err != nil:
			failures = append(failures, err)
		case summary.Late:
			c.out.Line("%s is no newer than what the hub has of %s. Any records that the hub lacked were added.",
				file, summary.Site)
		default:
			c.out.Line("Imported %s: %s. By the site's clock it was written at %s.",
				file, describeExport(summary), c.out.When(summary.WrittenAt))
			if age := c.out.Now.Sub(summary.WrittenAt.Std()); age.Seconds() > float64(settings.FileStaleSeconds) {
				c.note("warning: %s now counts as fresh, but either that state is %s old or the site's clock is wrong",
					summary.Site, view.Span(age))
			}
		}
	}
	return errors.Join(failures...)
}

func describeExport(s engine.FileSummary) string {
	return fmt.Sprintf("%s, with %s and %s", s.Site, view.Count(s.Applications, "application"),
		view.Count(s.Records, "record"))
}
