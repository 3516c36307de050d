version: "2"
run:
  build-tags: [install]

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errorlint
    - gosec
    - intrange
    - lll
    - nilerr
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        store-imports-nothing-of-engine:
          files: ["**/store/**", "**/migrations/**"]
          deny:
            - {pkg: github.com/reckon-cd/reckon/engine, desc: the store remembers and never decides}
        model-imports-nothing:
          files: ["**/store/model/**", "!$test"]
          list-mode: strict
          allow: [$gostd]
        steps-do-not-import-each-other:
          files: ["**/engine/internal/{source,render,cluster,compare,health,plan}/**"]
          deny:
            - {pkg: github.com/reckon-cd/reckon/engine/internal/source, desc: &order only the reconciler and its jobs call the steps}
            - {pkg: github.com/reckon-cd/reckon/engine/internal/render, desc: *order}
            - {pkg: github.com/reckon-cd/reckon/engine/internal/cluster, desc: *order}
            - {pkg: github.com/reckon-cd/reckon/engine/internal/compare, desc: *order}
            - {pkg: github.com/reckon-cd/reckon/engine/internal/health, desc: *order}
            - {pkg: github.com/reckon-cd/reckon/engine/internal/plan, desc: *order}
            - {pkg: github.com/reckon-cd/reckon/engine/internal/reconciler, desc: *order}
            - {pkg: github.com/reckon-cd/reckon/store$, desc: *order}
        sql-is-in-the-store-alone:
          files: ["!**/store/**", "!$test"]
          deny:
            - {pkg: database/sql, desc: add a method to the store}
    errcheck:
      # Closing what was only read loses nothing.
      exclude-functions: [(io.Closer).Close, (io.ReadCloser).Close, fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    gosec:
      # reckon opens the files and starts the programs that its operator names,
      # and the modes of what it writes are chosen for the group that reads them.
      excludes: [G204, G301, G302, G304, G306, G702, G703]
    lll: {line-length: 120, tab-width: 4}
    nolintlint: {require-explanation: true, require-specific: true}
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests hold made-up credentials and work in folders of their own.
      - {path: _test\.go$, linters: [gosec]}
      - {linters: [revive], text: "comment on exported (type|const)"}
      # The decoder finds this marker by reflection.
      - {linters: [unused], text: field open is unused}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
