-- Applied last. Every view in the schema is public; tables never are.

create table reader_list (
    role_name text primary key,
    -- Otherwise the role is someone else's, and gridqa leaves its password alone.
    is_made_here boolean not null
);

-- Default privileges cannot tell a view from a table, so each upgrade ends with this instead.
create procedure grant_views_to_readers() language plpgsql as $$
declare
    reader text;
    view_name text;
begin
    for reader in select role_name from gridqa.reader_list join pg_roles on rolname = role_name loop
        -- A role whose access was revoked, or a new role of the same name, is no longer a reader.
        continue when not exists (
            select from pg_namespace, aclexplode(nspacl) given
            where nspname = 'gridqa' and given.grantee = quote_ident(reader)::regrole
        );
        for view_name in select viewname from pg_views where schemaname = 'gridqa' loop
            execute format('grant select on gridqa.%I to %I', view_name, reader);
        end loop;
    end loop;
end $$;
revoke all on procedure grant_views_to_readers from public;

drop procedure describe_view;
