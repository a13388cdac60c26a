-- Applied last. Every view in the schema is public; tables never are.

create table reader_list (
    role_name text primary key,
    -- Otherwise gridqa leaves its password alone.
    is_made_here boolean not null
);

-- Default privileges cannot tell a view from a table, so each upgrade ends with this instead.
create procedure grant_views_to_readers() language plpgsql as $$
declare
    wanted record;
begin
    -- A role whose access was revoked is no longer a reader, and nor is a new role of the same name.
    delete from gridqa.reader_list where role_name not in (
        select rolname from pg_namespace, aclexplode(nspacl) join pg_roles r on r.oid = grantee where nspname = 'gridqa'
    );
    for wanted in select role_name, viewname from gridqa.reader_list, pg_views where schemaname = 'gridqa' loop
        execute format('grant select on gridqa.%I to %I', wanted.viewname, wanted.role_name);
    end loop;
end $$;
revoke all on procedure grant_views_to_readers from public;

drop procedure describe_view;
