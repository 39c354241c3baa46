# What `tiletriton run` has Julia evaluate before the script. See `tiletriton/julia/script.py`.

let folder = dirname(Base.active_project()), base = pop!(ENV, "TILETRITON_JULIA_BASE")
    # The script's project comes first if it has a manifest.
    if first(LOAD_PATH) == "@"
        toml = Base.require(Base.PkgId(Base.UUID("fa267f1f-6049-4f14-aa54-33bafae1ed76"), "TOML"))
        wanted = keys(get(invokelatest(toml.parsefile, Base.active_project()), "deps", Dict()))
        if any(name -> Base.find_package(name) === nothing, wanted)
            println(stderr, "tiletriton: installing the packages of ", Base.active_project())
            flush(stderr)
            command = `$(Base.julia_cmd()) --startup-file=no --project=$folder -e "import Pkg; Pkg.instantiate()"`
            success(pipeline(command; stdout=stderr, stderr)) || exit(1)
        end
    end
    package = Base.require(Main, :TileTriton)
    # The end of this pipe ends the notices about a slow start.
    @ccall close(parse(Cint, pop!(ENV, "TILETRITON_JULIA_NOTICES"))::Cint)::Cint
    invokelatest(package.prepare_script, PROGRAM_FILE, base)
end
