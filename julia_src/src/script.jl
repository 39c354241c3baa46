# Gives a script of `tiletriton run` the packages that it imports.

"Each folder here holds a package that takes the place of the one with its name."
stand_in(name::String) = joinpath(directory(), "standins", name)

"The packages that a file imports whenever it runs, with those of the files that it includes by name."
function imports!(found::Vector{String}, file::String, seen::Set{String}=Set{String}())
    (file in seen || !isfile(file)) && return found
    push!(seen, file)
    pending = Any[Meta.parseall(read(file, String); filename=file)]
    while !isempty(pending)
        code = popfirst!(pending)
        code isa Expr || continue
        if code.head in (:toplevel, :module, :block, :using, :import)
            append!(pending, code.args)
        elseif code.head in (:(:), :as)
            push!(pending, code.args[1])
        elseif code.head === :. && all(part -> part isa Symbol, code.args)
            name = String(code.args[1]::Symbol)
            name in (".", "Base", "Core", "Main") || name in found || push!(found, name)
        elseif code.head === :call && length(code.args) == 2 && code.args[1] === :include && code.args[2] isa String
            imports!(found, abspath(dirname(file), code.args[2]::String), seen)
        end
    end
    return found
end

is_missing(name::String) = Base.find_package(name) === nothing

manifests(folder::String) =
    String[read(joinpath(folder, name), String) for name in readdir(folder) if contains(name, r"^(Julia)?Manifest.*\.toml$")]

"""
Where packages are added, so that no project of the user's changes. It starts as a copy of the
environment `base`, as they must work with the versions that are loaded from there.
"""
function additions_for(base::String)
    key = hash((base, Base.active_project(), manifests(base)))
    return joinpath(first(DEPOT_PATH), "environments", "tiletriton-" * string(key; base=16))
end

"Julia buffers standard error where that is a file, and other processes write there too."
function say(parts...)
    println(stderr, "tiletriton: ", parts...)
    flush(stderr)
end

"In a process of its own, where Pkg disturbs no loaded code. It says itself what went wrong."
function install(names::Vector{String}, base::String, additions::String)
    say("installing ", join(names, ", ", " and "), " for this script")
    installer = joinpath(directory(), "tools", "install.jl")
    command = `$(Base.julia_cmd()) --startup-file=no $installer $base $additions $(Base.active_project()) $names`
    Base.run(pipeline(ignorestatus(command); stdin=devnull, stdout=stderr))
    return
end

"`fallback` is the environment that has cuTile, if the script's own project does not."
function prepare_script(file::String, fallback::String)
    install_shim!()
    names, project = imports!(String[], abspath(file)), TOML.tryparsefile(Base.active_project())
    if project isa Dict && get(project, "name", nothing) in setdiff(names, ["TileTriton"])
        union!(names, keys(get(project, "deps", Dict{String,Any}())))
    end
    if "CUDA" in names && !CUDACore.functional()
        pushfirst!(LOAD_PATH, stand_in("CUDA"))
        place = python(string, "default_device")
        say("CUDA.jl has no NVIDIA GPU here, so `CuArray` is `TritonArray`, on $place")
    end
    any(is_missing, names) || return
    own = dirname(Base.active_project())
    base = any(contains("[[deps.cuTile]]"), manifests(own)) ? own : fallback
    additions = additions_for(base)
    insert!(LOAD_PATH, findfirst(==(fallback), LOAD_PATH) + 1, additions)
    any(is_missing, names) && install(filter(is_missing, names), base, additions)
    # Its ranges are only for a profiler. It goes first, as Julia looks no further than a project that names it.
    "NVTX" in names && is_missing("NVTX") && pushfirst!(LOAD_PATH, stand_in("NVTX"))
    return
end
